"""`mlmissing mcar`."""

from typing import Any

import click

import mlmissing as mm
from mlmissing.cli.shared import (
    chooses_columns,
    json_flag,
    keywords,
    reads_a_table,
    runs_a_method,
    show,
    takes_a_design,
)


@click.command()
@reads_a_table
@runs_a_method("little")
@takes_a_design
@chooses_columns
@json_flag
def mcar(data: Any, method: str, settings: dict[str, Any], as_json: bool, **flags: Any) -> None:
    """Test whether values are missing completely at random."""
    show(mm.mcar_test(data, method, **keywords(settings, **flags)).summary(), as_json)
