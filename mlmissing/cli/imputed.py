"""How a command gets imputations: from a saved file, or by imputing an incomplete one."""

from typing import TYPE_CHECKING, Any

import click

import mlmissing as mm
from mlmissing.cli.shared import column_flag, note, show, together

if TYPE_CHECKING:
    from mlmissing.imputation.result import Imputations


def _expressions(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    parts = [text.partition("=") for text in given]
    if not all(name.strip() and text[:1] not in ("", "=") for name, _equals, text in parts):
        raise click.BadParameter("give a name and an expression, as in 'old=age >= 65'.")
    return {name.strip(): text for name, _equals, text in parts}


time_flag = column_flag(
    "--time", "The visit, for repeated measures, or False for none.  [default: found by its name]"
)
takes_imputations = together(
    click.option(
        "--assign",
        multiple=True,
        callback=_expressions,
        metavar="NAME=EXPRESSION",
        help="Calculate a column in every imputation. May be repeated.",
    ),
    click.option("--query", metavar="CONDITION", help="Use only the rows that meet this."),
    click.option(
        "--record",
        type=click.Choice(["check", "trust", "ignore"]),
        default="check",
        help="What to do with a saved file's record of how it was imputed.  [default: check]",
    ),
)


def is_saved(data: Any, record: str = "check") -> bool:
    """Whether the table holds imputations already."""
    from mlmissing.data.long import is_long
    from mlmissing.io.record import holds_imputations

    return is_long(data) if record == "ignore" else holds_imputations(data)


def opened(
    data: Any,
    imputing: dict[str, Any],
    suited: dict[str, Any],
    *,
    record: Any = "check",
    assign: dict[str, str] | None = None,
    query: str | None = None,
) -> "Imputations":
    """`imputing` are the user's own options for `impute`, and `suited` those of the analysis."""
    if not is_saved(data, record):
        imputations = mm.impute(data, **suited | imputing)
        show(imputations.summary(), as_json=False, aside=True)
        note("")
    elif imputing:
        raise click.UsageError("The file is already imputed, so options for imputing do not apply.")
    else:
        imputations = mm.from_long(data, record=record)
    imputations = imputations.assign(**assign or {})
    return imputations.query(query) if query else imputations
