"""Check an imputer on the user's own data, against observed cells that it was not shown."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats, Ints
from mlmissing.data.columns import Column
from mlmissing.data.table import Table, numbers_like
from mlmissing.display.progress import progress
from mlmissing.display.summary import Summarised, Summary
from mlmissing.imputation.treatments import MOST_POINTS, observed_values
from mlmissing.notes import remedy


@dataclass(frozen=True, eq=False, repr=False)
class ImputationCheck(Summarised):
    """How the draws for hidden cells compare with their true values.

    Attributes
    ----------
    method, level, seed
        The imputer, the level of its intervals, and the seed that repeats the check.

    Examples
    --------
    >>> import mlmissing as mm
    >>> check = mm.check_imputation(mm.example("airquality"), seed=1)
    >>> 0.8 < check.coverage < 0.97
    True
    """

    _cells: pd.DataFrame
    method: str
    level: float
    seed: object

    @property
    def cells(self) -> pd.DataFrame:
        """Each hidden cell: column, row (from 0), true, imputed, lower, upper, covered, error."""
        return self._cells.copy()

    def to_frame(self) -> pd.DataFrame:
        """By column: cells hidden, coverage with its Monte Carlo error, and the typical error."""
        by_column = self._cells.groupby("column", sort=False)
        table = pd.DataFrame({"hidden": by_column.size(), "coverage": by_column["covered"].mean()})
        table["mc_error"] = np.sqrt(self.level * (1 - self.level) / table["hidden"])
        table["error"] = by_column["error"].apply(lambda errors: np.sqrt(np.mean(errors**2)))
        return table.rename_axis(None)

    @property
    def coverage(self) -> float:
        """The share of all hidden cells that lie in their intervals."""
        return float(self._cells["covered"].mean())

    def summary(self) -> Summary:
        table = self.to_frame()
        facts = {"Method": self.method, "Seed": self.seed, "Hidden cells": len(self._cells)}
        facts |= {"Interval level": self.level, "Coverage": self.coverage}
        notes = [
            "error is the root mean squared error of the mean draw, in SDs of the column; for a "
            "category, the root of the Brier score.",
            "Hidden cells are a random sample of the observed ones, so this cannot show whether "
            "the missing ones are like them.",
        ]
        if len(low := table.index[table["coverage"] < self.level - 3 * table["mc_error"]]):
            names = ", ".join(map(str, low))
            notes.insert(
                0, f"The intervals are too short for: {names}." + remedy("Try {scale} or {treat}.")
            )
        return Summary("Check of the imputation", facts, {"Columns": table}, notes)


def hide_and_impute(
    table: Table,
    checked: Sequence[Column],
    clusters: Mapping[Hashable, Ints | None],
    impute: Callable[[pd.DataFrame], Sequence[pd.DataFrame]],
    share: float,
    rounds: int,
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Hide a different `share` of each column's observed cells in each round.

    A column that has `clusters` is their own. It is hidden in whole clusters, or it would only be
    copied back, and each cluster is scored once.
    """
    truth = numbers_like(table.frame, checked)
    turns = np.empty(truth.shape)
    for j, column in enumerate(checked):
        if (of_row := clusters.get(column.name)) is None:
            turns[:, j] = _turns(truth[:, j], column, share, rng)
            continue
        is_repeat = pd.DataFrame({"cluster": of_row, "value": truth[:, j]}).duplicated().to_numpy()
        truth[is_repeat, j] = np.nan
        of_first = pd.Series(_turns(truth[:, j], column, share, rng))
        turns[:, j] = of_first.groupby(of_row).transform("max")
    scored = []
    for turn in progress(range(min(rounds, int(1 / share))), "Checking"):
        frame = table.frame.copy(deep=False)
        for column, own in zip(checked, turns.T, strict=True):
            frame[column.name] = frame[column.name].mask(own == turn)
        hidden = (turns == turn) & ~np.isnan(truth)
        draws = np.array([numbers_like(completed, checked)[hidden] for completed in impute(frame)])
        rows, owners = np.nonzero(hidden)
        for j, column in enumerate(checked):
            own = (owners == j) & ~np.isnan(draws).any(axis=0)
            cells = _score(column, truth[rows[own], j], draws[:, own], level)
            scored.append(pd.DataFrame({"column": column.name, "row": rows[own], **cells}))
    return pd.concat(scored, ignore_index=True)


def _turns(cells: Floats, column: Column, share: float, rng: np.random.Generator) -> Floats:
    """The round in which each cell is hidden. One cell of each level, or two of any, never is."""
    observed = rng.permutation(np.flatnonzero(~np.isnan(cells)))
    distinct = np.unique(cells[observed], return_index=True)[1]
    few = column.levels or len(observed_values(cells)) <= MOST_POINTS
    candidates = np.delete(observed, distinct if few else distinct[[0, -1]])
    turns = np.full(len(cells), -1.0)
    turns[candidates] = np.arange(len(candidates)) // max(1, round(share * len(observed)))
    return turns


def _score(column: Column, true: Floats, draws: Floats, level: float) -> dict[str, object]:
    """`covered` is the chance that the true value's rank among the draws is a central one.

    Ties are spread evenly, so that sound draws score exactly `level` for any m, in a column
    with few values too.
    """
    m, tail = len(draws), (1 - level) / 2
    first, last = (draws < true).sum(axis=0) / (m + 1), ((draws <= true).sum(axis=0) + 1) / (m + 1)
    covered = (last.clip(tail, 1 - tail) - first.clip(tail, 1 - tail)) / (last - first)
    if not column.levels:
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull")
        imputed = draws.mean(axis=0)
        error = (imputed - true) / column.sd
        bounds = {"lower": lower, "upper": upper}
        return {"true": true, "imputed": imputed, **bounds, "covered": covered, "error": error}
    positions = np.arange(len(column.levels))[:, None]
    chances = (draws[:, None] == positions).mean(axis=0)
    labels = np.fromiter(column.levels, dtype=object)
    return {
        "true": labels[true.astype(int)],
        "imputed": labels[chances.argmax(axis=0)],
        "covered": covered,
        "error": np.sqrt(((chances - (true == positions)) ** 2).sum(axis=0)),
    }
