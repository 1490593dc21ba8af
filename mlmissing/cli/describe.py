"""`mlmissing describe`."""

from typing import Any

import click

import mlmissing as mm
from mlmissing.cli.shared import chooses_columns, json_flag, reads_a_table, show, takes_a_design


@click.command()
@reads_a_table
@takes_a_design
@chooses_columns
@json_flag
def describe(data: Any, as_json: bool, **chosen: Any) -> None:
    """Show what is missing, and where."""
    show(mm.describe(data, **chosen).summary(whole=as_json), as_json)
