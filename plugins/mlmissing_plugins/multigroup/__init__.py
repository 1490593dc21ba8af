"""Hartley and Hocking's likelihood, one group per missingness pattern, and tests of MCAR."""

from mlmissing.plugin import Estimator, McarTest, hookimpl
from mlmissing_plugins.multigroup.estimator import estimate
from mlmissing_plugins.multigroup.mcar import hartley_hocking, little


@hookimpl
def mlmissing_estimators() -> list[Estimator]:
    description = "Maximum likelihood by pattern groups, from rows or summary statistics"
    citation = "multiple-group maximum likelihood (Hartley and Hocking, 1971)"
    return [Estimator("multigroup", description, estimate, citation=citation, honours_design=True)]


@hookimpl
def mlmissing_mcar_tests() -> list[McarTest]:
    means = "Whether the missingness patterns share their means"
    both, citation = "Whether they share means and covariances", "Hartley and Hocking's (1971) test"
    return [
        McarTest("little", means, little, citation="Little's (1988) test", honours_design=True),
        McarTest("hartley-hocking", both, hartley_hocking, citation=citation, honours_design=True),
    ]
