"""The arguments that commands have in common, and how results are printed."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

import mlmissing as mm
from mlmissing.cli.reading import READ_OPTIONS
from mlmissing.cli.values import read_settings, split_names
from mlmissing.cli.wording import for_the_shell

if TYPE_CHECKING:
    from mlmissing.display.summary import Summary
    from mlmissing.results.coefficients import Coefficients

Command: TypeAlias = Callable[..., None]
Decorator: TypeAlias = Callable[[Command], Command]


def together(*decorators: Decorator) -> Decorator:
    """One decorator that gives a command all these arguments, in this order."""
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


names_a_table = together(
    click.argument("file", required=False, type=click.Path(path_type=Path)),
    click.option(
        "--example", metavar="NAME", help="Bundled data: airquality, antidepressant or cholesterol."
    ),
    *READ_OPTIONS,
)


def reads_a_table(command: Command) -> Command:
    """Give a command FILE or --example, and pass it the table as its first argument."""

    @wraps(command)
    def load(file: Path | None, example: str | None, **flags: Any) -> None:
        if (file is None) == (example is None):
            raise click.UsageError("Give either a FILE or --example airquality.")
        reading = take_reading_flags(flags)
        command(read_table(file, example, reading), **flags)

    return names_a_table(load)


def take_reading_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Take the flags that say how to read a file out of `flags`, and return those given."""
    from mlmissing.cli.first_run import watch_compiling
    from mlmissing.options import options_of

    watch_compiling(str(click.get_current_context().command.name), note)
    reading = {name: flags.pop(name) for name in options_of(mm.read) if name in flags}
    return {name: v for name, v in keywords({}, **reading).items() if v is not False}


def read_table(file: Path | None, example: str | None, reading: dict[str, Any]) -> Any:
    from mlmissing.data.example import example_path

    return mm.read(file or example_path(str(example)), **reading)


def source_file() -> Path | None:
    """The FILE that this command read, which it must never write over."""
    source: Path | None = click.get_current_context().params["file"]
    return source


def check_output(output: Path | None) -> None:
    """Refuse a path that cannot be written before the work, not after it."""
    from mlmissing.io import check_writable

    if output:
        check_writable(output, source=source_file())


def write_parameters(result: "Coefficients", output: Path | None) -> None:
    if output:
        table = result.to_frame().reset_index(names="parameter")
        mm.write(table, output, source=source_file())


def list_flag(*names: str, help: str, metavar: str = "A,B") -> Decorator:
    """A flag that takes a list with commas, and may be repeated."""
    return click.option(
        *names,
        multiple=True,
        callback=lambda *given: split_names(*given) or None,
        metavar=metavar,
        help=help,
    )


def column_flag(name: str, help: str) -> Decorator:
    """A flag that takes a column, or False to overrule a default."""
    return click.option(
        name,
        metavar="COLUMN",
        callback=lambda _, __, given: False if str(given).lower() == "false" else given,
        help=help,
    )


def set_flag(help: str) -> Decorator:
    return click.option(
        "--set", "settings", multiple=True, callback=read_settings, metavar="NAME=VALUE", help=help
    )


def runs_a_method(default: str | None) -> Decorator:
    return together(
        click.option("--method", default=default, show_default=True, help="See `plugins`."),
        set_flag("An option of the method, as in ridge=1 or bounds.age=0,120. May be repeated."),
        seed_flag,
        click.option("--n-jobs", type=int, help="Threads to use.  [default: all cores]"),
    )


def keywords(settings: dict[str, Any], **flags: Any) -> dict[str, Any]:
    """The library's keywords: the flags that were given, and everything from --set."""
    if clash := {"data", "method"} & set(settings):
        raise click.UsageError(f"--set cannot give {clash.pop()}: it has an argument of its own.")
    return {name: value for name, value in flags.items() if value not in (None, [])} | settings


chooses_columns = together(
    list_flag("--columns", help="Use only these."), list_flag("--exclude", help="Leave these out.")
)
takes_a_design = together(
    column_flag("--weights", help="The rows' sampling weights."),
    column_flag(
        "--cluster",
        help="The rows' clusters, or False for none.  [default: an identifier that repeats]",
    ),
    column_flag("--strata", help="The strata that the sample was drawn in."),
)
seed_flag = click.option("--seed", type=click.IntRange(min=0), help="Makes the results repeat.")
count_flag = click.option("-m", type=int, help="How many imputations.  [default: the method's own]")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
output_flag = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="Write the table to a .csv, .xlsx, .parquet, .sav or .dta file.",
)


def note(text: str) -> None:
    click.echo(text, err=True)


def show(summary: "Summary", as_json: bool, *, aside: bool = False) -> None:
    """Results go to stdout, unless they are an `aside`; notes go to stderr."""
    command = click.get_current_context().command
    summary = replace(summary, notes=[for_the_shell(text, command) for text in summary.notes])
    click.echo(summary.to_json() if as_json else replace(summary, notes=()), err=aside)
    if summary.notes and not as_json:
        note("\n" + summary.notes_text())
