"""What is missing, and where."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools, Floats
from mlmissing.data.columns import holes_of
from mlmissing.data.design import SIMPLE, SamplingDesign, sum_by
from mlmissing.display.summary import Summarised, Summary
from mlmissing.errors import abridged, counted
from mlmissing.notes import Note, NoteKind
from mlmissing.options import Count, check_value
from mlmissing.patterns.grouping import Patterns, group_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PATTERNS_SHOWN = 15
COVERAGE_SHOWN = 12
FEW_ROWS = 20


@dataclass(frozen=True, repr=False)
class Description(Summarised):
    """The missing cells of a table, by variable, by pattern and by pair. `mm.describe` makes one.

    Attributes
    ----------
    n_rows, n_complete, n_empty : int
        The number of rows, of those with no hole, and of those with nothing observed.
    variables, patterns : DataFrame
        The holes of each column, and of each distinct pattern.
    pair_counts, coverage : DataFrame
        The number and the share of rows that observe each pair of columns.
    monotone : bool
        Whether the holes are those of dropout, in some order of the columns.

    Examples
    --------
    >>> import mlmissing as mm
    >>> mm.describe(mm.example("airquality")).variables["missing"].tolist()
    [37, 7, 0, 0, 0, 0]
    """

    _names: tuple[Hashable, ...]
    _grouped: Patterns
    _design: SamplingDesign = SIMPLE

    @classmethod
    def of(cls, frame: pd.DataFrame, design: SamplingDesign = SIMPLE) -> "Description":
        missing: Bools = np.array([holes_of(cells) for _, cells in frame.items()]).T
        return cls(tuple(frame.columns), group_rows(missing), design)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self._grouped.of_row)

    @property
    def n_complete(self) -> int:
        """The number of rows with no hole."""
        return int(self._grouped.counts[self._grouped.n_holes == 0].sum())

    @property
    def n_empty(self) -> int:
        """The number of rows with nothing observed."""
        return int(self._grouped.counts[self._grouped.n_holes == len(self._names)].sum())

    @property
    def monotone(self) -> bool:
        """Whether the columns can be ordered so that a hole is followed only by holes."""
        return self._grouped.is_monotone

    @property
    def variables(self) -> pd.DataFrame:
        """For each column: observed, missing, percent.

        With weights there is also the `weighted_percent`, and with clusters, the number of
        `empty_clusters` in which the column is never observed.
        """
        observed = np.diag(self._grouped.pair_counts).astype(int)
        missing = self.n_rows - observed
        counts = {"observed": observed, "missing": missing, "percent": 100 * missing / self.n_rows}
        holes, of_row, design = self._grouped.missing, self._grouped.of_row, self._design
        if design.weights is not None:
            shares = np.bincount(of_row, design.weights) / design.weights.sum()
            counts["weighted_percent"] = 100 * shares @ holes
        if design.names.cluster is not None and design.clusters is not None:
            seen = sum_by(design.clusters, (~holes).astype(float)[of_row], len(design.strata))
            counts["empty_clusters"] = (seen == 0).sum(axis=0)
        return pd.DataFrame(counts, index=self._labels)

    @property
    def patterns(self) -> pd.DataFrame:
        """One row per pattern, commonest first, True at its holes. The index counts its rows."""
        order = np.lexsort([self._grouped.n_holes, -self._grouped.counts])
        index = pd.Index(self._grouped.counts[order], name="rows")
        return pd.DataFrame(self._grouped.missing[order], index=index, columns=self._labels)

    @property
    def pair_counts(self) -> pd.DataFrame:
        """In how many rows each pair of columns is observed together."""
        return pd.DataFrame(self._grouped.pair_counts.astype(int), self._labels, self._labels)

    @property
    def coverage(self) -> pd.DataFrame:
        """`pair_counts` as a share of the rows."""
        return self.pair_counts / self.n_rows

    def summary(self, *, whole: bool = False) -> Summary:
        """The commonest patterns and a small table's coverage, or with `whole`, everything."""
        variables, patterns = self.variables, self.patterns
        facts = {
            "Rows": self.n_rows,
            "Complete rows": self.n_complete,
            "Columns": len(self._names),
            "Missing cells": int(variables["missing"].sum()),
            "Percent missing": float(variables["percent"].mean()),
            "Distinct patterns": len(patterns),
            "Monotone": self.monotone,
            **self._design.settings,
        }
        shown = patterns if whole else patterns.head(PATTERNS_SHOWN)
        tables = {"Variables": variables, "Patterns": self._pattern_table(shown, whole)}
        if whole or len(self._names) <= COVERAGE_SHOWN:
            tables["Coverage"] = self.coverage
        notes = [*self._design.notes, *self.notes]
        if hidden := len(patterns) - len(shown):
            notes.append(f"Not shown: {counted(hidden, 'rarer pattern')}.")
        return Summary("Missing data", facts, tables, notes)

    def plot_patterns(self, most: int = 25) -> "Figure":
        """The holes of the `most` commonest patterns, and how many rows have each."""
        from mlmissing.display.plots import missingness

        check_value("most", most, Count)
        return missingness.patterns(self.patterns, most)

    def plot_coverage(self) -> "Figure":
        """`coverage` as a heat map."""
        from mlmissing.display.plots import missingness

        return missingness.coverage(self.coverage)

    def thin_pairs_note(self) -> list[str]:
        return thin_pairs_note(list(self._names), self._grouped.pair_counts)

    @property
    def _labels(self) -> "pd.Index[Any]":
        return pd.Index(self._names, tupleize_cols=False)

    def _pattern_table(self, patterns: pd.DataFrame, whole: bool) -> pd.DataFrame:
        names = np.array([str(name) for name in self._names])
        holes = [names[row].tolist() for row in patterns.to_numpy()]
        table = {
            "rows": patterns.index,
            "percent": 100 * patterns.index / self.n_rows,
            "missing": holes if whole else [abridged(row, 6) or "nothing" for row in holes],
        }
        return pd.DataFrame(table, index=range(1, len(patterns) + 1))

    @property
    def notes(self) -> list[str]:
        """Sentences on empty rows, and on pairs that are never or seldom observed together."""
        grouped, names, notes = self._grouped, self._names, []
        if self.n_empty:
            notes.append(f"Nothing is observed in {counted(self.n_empty, 'row')}.")
        seen = np.diag(grouped.pair_counts) > 0
        apart = np.argwhere(np.triu(grouped.pair_counts == 0) & np.outer(seen, seen))
        if len(apart):
            pairs = abridged([f"{names[i]} and {names[j]}" for i, j in apart])
            notes.append(f"Never observed together: {pairs}.")
        return notes + self.thin_pairs_note()


def thin_pairs_note(names: list[Hashable], pair_counts: Floats) -> list[str]:
    """A note on the pairs that holes leave with few rows in common, if there are any."""
    thin = (pair_counts > 0) & (pair_counts < min(FEW_ROWS, pair_counts.max()))
    pairs = sorted(zip(*np.nonzero(np.triu(thin, 1)), strict=True), key=pair_counts.__getitem__)
    listed = [f"{names[i]} and {names[j]} ({pair_counts[i, j]:.0f})" for i, j in pairs]
    text = f"Observed together in under {FEW_ROWS} rows: {abridged(listed)}."
    return [Note(text, kind=NoteKind.FEW_ROWS_TOGETHER)] if listed else []
