"""`mm.ampute`, and the conditions of a study: a mechanism with its options."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools
from mlmissing.data.design_columns import read_design
from mlmissing.data.frames import as_frame, find_columns
from mlmissing.data.table import check_table
from mlmissing.errors import OptionError, suggestion
from mlmissing.notes import option
from mlmissing.options import Seed, check_options, seed_sequence
from mlmissing.study.amputation import mechanisms, planned
from mlmissing.study.amputation.intact import IntactTable

MECHANISMS: dict[str, Callable[..., Bools]] = {
    "mcar": mechanisms.mcar,
    "mar": mechanisms.mar,
    "mnar": mechanisms.mnar,
    "dropout": mechanisms.dropout,
    "exact": mechanisms.exact,
    "three-form": planned.three_form,
    "bib": planned.balanced_blocks,
}


def get_mechanism(name: object) -> Callable[..., Bools]:
    if (found := MECHANISMS.get(str(name).lower())) is None:
        raise OptionError(f"There is no mechanism {name!r}. {suggestion(name, MECHANISMS)}")
    return found


@dataclass(frozen=True)
class Condition:
    """One way to delete. `name` is what the tables call its mechanism."""

    name: str
    mechanism: str
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        check_options(self.mechanism, get_mechanism(self.mechanism), self.options, ())

    @property
    def rate(self) -> float:
        return float(self.options.get("rate", np.nan))

    @property
    def label(self) -> str:
        return f"{self.name}, {100 * self.rate:g}%" if "rate" in self.options else self.name

    def delete(self, intact: IntactTable, rng: np.random.Generator) -> Bools:
        """True at each observed cell that is to go."""
        chosen = get_mechanism(self.mechanism)(intact, rng, **self.options)
        return intact.by_cluster(chosen) & intact.observed


def ampute(
    data: Any,
    mechanism: str = "mcar",
    rate: float | None = None,
    *,
    seed: Seed = None,
    cluster: Hashable = None,
    **options: Any,
) -> pd.DataFrame:
    """A copy of `data` with values deleted.

    Columns that no method would model, such as identifiers, are left whole.

    Parameters
    ----------
    data
        A table, complete or not.
    mechanism
        "mcar", "mar", "mnar" or "dropout"; "exact", which takes `counts` by column; or one of
        the planned designs, "three-form" and "bib".
    rate
        For the first four, the expected share of its observed cells that each column loses.
        The default is 0.2.
    seed
        Makes the deletions repeat.
    cluster
        The rows' clusters, as for `mm.estimate`. A cluster's own columns go for whole clusters.
    **options
        The mechanism's own, such as the `columns` to delete from, and the `driver` columns on
        which "mar" depends. docs/comparisons.md lists them all.

    Returns
    -------
    DataFrame
        The table with its new holes.

    Examples
    --------
    >>> import mlmissing as mm
    >>> holed = mm.ampute(mm.example("airquality"), "exact", counts={"Wind": 10}, seed=1)
    >>> int(holed["Wind"].count())
    143
    """
    options |= {} if rate is None else {"rate": rate}
    condition = Condition(mechanism, mechanism, options)
    frame = as_frame(data)
    wanted = find_columns(frame, options.get("columns"), option("columns"))
    design = read_design(frame, cluster=cluster, variables=wanted, innermost=True)
    table = check_table(frame, exclude=design.names.columns or None, wanted=wanted)
    intact = IntactTable.of(table, design)
    deleted = condition.delete(intact, np.random.default_rng(seed_sequence(seed)))
    result = table.frame.copy()
    for name, cells in intact.without(deleted)[intact.names].items():
        result[name] = cells.set_axis(result.index)
    return result
