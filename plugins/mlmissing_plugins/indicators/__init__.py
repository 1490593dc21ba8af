"""A test of MCAR that relates each column's holes to the other columns' observed values."""

from mlmissing.plugin import McarTest, hookimpl
from mlmissing_plugins.indicators.mcar import indicators


@hookimpl
def mlmissing_mcar_tests() -> list[McarTest]:
    description = "Which columns' holes are related to which observed values"
    citation = "a test of the missingness indicators against the observed values"
    return [
        McarTest(
            "indicators",
            description,
            indicators,
            citation=citation,
            pairwise=True,
            honours_design=True,
        )
    ]
