"""`mlmissing compare`."""

from pathlib import Path
from typing import Any

import click

import mlmissing as mm
from mlmissing.cli.modelling import model_text
from mlmissing.cli.shared import (
    chooses_columns,
    column_flag,
    count_flag,
    json_flag,
    keywords,
    list_flag,
    names_a_table,
    read_table,
    seed_flag,
    set_flag,
    show,
    take_reading_flags,
)
from mlmissing.cli.values import split_names

_LISTS = {"methods": "method", "mechanisms": "mechanism"}


def _rates(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Any:
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    return [share(text, parameter, context) for text in split_names(context, parameter, given)]


@click.command()
@names_a_table
@click.option("--study", metavar="NAME", help="A shipped study: deletion, auxiliary or fitness.")
@list_flag("--method", "methods", help="The methods.  [default: every imputer; with a model, all]")
@list_flag("--also", help="Methods to add to a study's own.")
@list_flag("--mechanism", "mechanisms", help="mcar, mar, mnar, dropout, exact, three-form or bib.")
@click.option(
    "--rate", "rates", multiple=True, callback=_rates, metavar="A,B", help="Shares to delete."
)
@click.option("--model", callback=model_text, metavar="TEXT|FILE", help="Rank by inference on it.")
@click.option("--replications", type=int, help="[default: 200]")
@count_flag
@set_flag("An option for all that take it (driver=age), or for one (METHOD.ridge=1).")
@seed_flag
@click.option("--n-jobs", type=int, help="Processes to use.  [default: all cores, if it pays]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="For the tables and plots. An interrupted study resumes from it.",
)
@column_flag("--cluster", help="A table's clusters.  [default: an identifier that repeats]")
@chooses_columns
@json_flag
def compare(
    file: Path | None,
    study: str | None,
    example: str | None,
    also: list[str] | None,
    settings: dict[str, Any],
    as_json: bool,
    **flags: Any,
) -> None:
    """Delete values, and rank methods by how they cope.

    FILE is a table, or a study written in TOML, whose settings the options here override.
    """
    if sum(source is not None for source in (file, study, example)) != 1:
        raise click.UsageError("Give one of a FILE, --study deletion and --example airquality.")
    reading = take_reading_flags(flags)
    if study is not None or (file and file.suffix.lower() == ".toml"):
        stated = mm.read_study(study or str(file), **reading)
    else:
        stated = {"data": read_table(file, example, reading)}
    result = mm.compare(**_overridden(stated, keywords(settings, **flags), also or []))
    show(result.summary(whole=as_json), as_json)


def _overridden(stated: dict[str, Any], given: dict[str, Any], also: list[str]) -> dict[str, Any]:
    """A study's entries keep their options when named again, and `NAME.option` changes one."""
    from mlmissing.options import options_of
    from mlmissing.study.competitors import every_method
    from mlmissing.study.definition import options_taken, several

    defaults = {"methods": every_method("model" in stated | given), "mechanisms": "mcar"}
    merged = stated | given
    for plural, key in _LISTS.items():
        entries = [_entry(each, key) for each in several(stated.get(plural, defaults[plural]))]
        if plural in given:
            entries = [
                entry
                for name in several(given[plural])
                for entry in _named(entries, key, name) or [_entry(name, key)]
            ]
        if plural == "methods":
            entries += [{key: name} for name in also if not _named(entries, key, name)]
        for name, options in given.items():
            for entry in _named(entries, key, name) if isinstance(options, dict) else []:
                entry |= {option.replace("-", "_"): value for option, value in options.items()}
                merged.pop(name, None)
        merged[plural] = entries
    if given.keys() & _LISTS:  # What took one of the study's options may be gone.
        taken = options_taken(merged["methods"], merged["mechanisms"], "model" in merged)
        kept = {"data", *_LISTS, *options_of(mm.compare), *given, *taken}
        return {name: value for name, value in merged.items() if name in kept}
    return merged


def _entry(given: Any, key: str) -> dict[str, Any]:
    return dict(given) if isinstance(given, dict) else {key: given}


def _named(entries: list[dict[str, Any]], key: str, name: object) -> list[dict[str, Any]]:
    def plain(text: object) -> str:
        return str(text).replace("-", "_")  # As --set reads a name.

    return [e for e in entries if plain(name) in (plain(e.get(key)), plain(e.get("label")))]
