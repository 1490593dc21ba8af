"""The rows that an imputer is given, and one imputation of them while it is being worked on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.data.dataset import Dataset
from mlmissing.imputation.clusters import Clusters
from mlmissing.imputation.ranges import CENSORED
from mlmissing.imputation.rules import Rules
from mlmissing.imputation.terms import FormulaTerms
from mlmissing.imputation.treatments import Treatment

REACH, CURVED_REACH, CENSORED_REACH = 1.0, 0.5, 10.0
"""How many observed ranges beyond the observed values a draw may lie: as a rule, on a scale such
as the logarithm, which magnifies any excess, and where censored values lie beyond by design."""


@dataclass(frozen=True, kw_only=True)
class ImputationData(Dataset):
    """The `Dataset` that an imputer gets, with what is known about its columns.

    Columns go by their position c in `treatments`, which is also that in `coding.columns`.

    Attributes
    ----------
    treatments : list of Treatment
        How each column is to be imputed.
    numbers : ndarray
        Rows × columns in model numbers, with NaN at the holes.
    n_fitted : int
        How many rows, from the first, anything may be learnt from. The rest are new rows.
    rules : Rules
        The skipped questions and derived columns.
    terms : FormulaTerms or None
        The analysis to come, unless the method's own draws already agree with it.
    clusters : Clusters or None
        The rows' clusters, if they have any and the imputer declares that it models them.
    """

    treatments: Sequence[Treatment]
    numbers: Floats
    n_fitted: int
    rules: Rules
    terms: FormulaTerms | None
    clusters: Clusters | None = None
    ranges: Mapping[Hashable, Floats]
    constants: Mapping[Hashable, float]
    """The one value, or NaN, of each column that does not vary in this group of rows."""

    @cached_property
    def position(self) -> dict[Hashable, int]:
        """Each column's c, by its name."""
        return {treatment.column.name: c for c, treatment in enumerate(self.treatments)}

    @cached_property
    def holes_by_variable(self) -> tuple[Ints, list[int]]:
        """The order that sorts `holes` by variable, and where each variable's then start."""
        variables = self.holes[1]
        edges = np.bincount(variables, minlength=len(self.names)).cumsum().tolist()
        return variables.astype(np.uint16).argsort(kind="stable"), [0, *edges]

    @cached_property
    def missing(self) -> list[Ints]:
        """For each column, the rows where it is missing."""
        order, edges = self.holes_by_variable
        rows = self.holes[0][order]
        return [rows[edges[j] : edges[j + 1]] for j in self.coding.first[:-1]]

    def known(self, c: int) -> tuple[Ints, Floats]:
        """The fitted rows that observe a column, and its model numbers there.

        Of a cluster's own column, that is one row in each cluster.
        """
        if c not in self._known:
            cells = self.numbers[: self.n_fitted, c]
            rows = self.once(c, np.flatnonzero(~np.isnan(cells)))
            self._known[c] = rows, cells[rows]
        return self._known[c]

    def is_own(self, c: int) -> bool:
        """Whether a column is a cluster's own."""
        return self.clusters is not None and bool(self.clusters.own[c])

    def once(self, c: int, rows: Ints) -> Ints:
        """These rows; or for a cluster's own column, those that come first in their cluster."""
        if self.clusters is None or not self.clusters.own[c]:
            return rows
        return rows.compress(self.clusters.first[self.clusters.of_row[rows]] == rows)

    def shared(self, c: int, cells: Floats, preferred: Bools | None = None) -> Floats:
        """A column's imputed cells; but in an own column, each cluster's first `preferred` one."""
        if self.clusters is None or not self.clusters.own[c]:
            return cells
        return cells[self.clusters.leaders(self.missing[c], preferred)]

    def limits(self, c: int) -> Floats:
        """The least and greatest model numbers for a column's holes: 2 × 1, or 2 × holes."""
        return self._limits[c]

    def censored(self, c: int) -> Bools:
        """Which of a column's holes are missing because they lie within their limits."""
        rows = self.ranges.get(self.treatments[c].column.name)
        return (
            np.zeros(len(self.missing[c]), np.bool_)
            if rows is None
            else rows[self.missing[c], CENSORED] > 0
        )

    def skipped(self, c: int) -> Bools:
        """Which of a column's holes are known not to have been asked, and so stay unfilled."""
        name, rows = self.treatments[c].column.name, self.missing[c]
        skips = [skip for skip in self.rules.skips if skip.question == name]
        unasked = [skip.holds(lambda screen: self.observed(screen)[rows]) for skip in skips]
        return np.logical_or.reduce([np.zeros(len(rows), np.bool_), *unasked])  # type: ignore[no-any-return]

    def observed(self, name: Hashable) -> Floats:
        """A column's numbers, with NaN at its holes."""
        if (c := self.position.get(name)) is None:
            return np.full(len(self.values), self.constants[name])
        model = self.numbers[:, c]
        return self.treatments[c].from_model(np.nan_to_num(model)) + 0 * model

    @cached_property
    def _known(self) -> dict[int, tuple[Ints, Floats]]:
        return {}

    @cached_property
    def _limits(self) -> list[Floats]:
        found = []
        for c, treatment in enumerate(self.treatments):
            limits = np.array(treatment.plausible(CURVED_REACH if treatment.scale else REACH))[
                :, None
            ]
            if (rows := self.ranges.get(treatment.column.name)) is not None:
                far = np.array(treatment.plausible(CENSORED_REACH))[:, None]
                limits = _narrowed(np.where(self.censored(c), far, limits), rows[self.missing[c]].T)
            found.append(treatment.on_scale(limits))
        return found


def _narrowed(usual: Floats, given: Floats) -> Floats:
    """A row's own limit replaces the usual one. The other end gives way if the two then cross."""
    low, high = np.where(np.isfinite(given[:2]), given[:2], usual)
    crossed = (low >= high) & ~np.isfinite(given[:2])
    return np.where(crossed, [[-np.inf], [np.inf]], [low, high])


class Draft:
    """One imputation: `cells[c]` has model numbers for the rows `data.missing[c]`."""

    def __init__(self, data: ImputationData, cells: list[Floats]) -> None:
        self.data, self.cells = data, cells
        self._fills: Floats | None = None

    @classmethod
    def from_fills(cls, data: ImputationData, fills: Floats) -> "Draft":
        """From a standardised value for each of `data.holes`, as a filler gives them."""
        draft, (order, edges) = cls(data, []), data.holes_by_variable
        draft._fills, by_variable = fills, fills.take(order)
        for c, treatment in enumerate(data.treatments):
            first, stop = data.coding.first[c : c + 2]
            own = by_variable[edges[first] : edges[stop]].reshape(stop - first, -1).T
            own = draft.in_model_units(c, own)
            if treatment.dummies:  # The likeliest level; the first has what the rest leave.
                own = np.column_stack([1 - own.sum(axis=1), own]).argmax(axis=1, keepdims=True)
            draft.cells.append(own[:, 0].astype(np.float64, copy=False))
        return draft

    def fills(self) -> Floats:
        """The cells as a filler gives them."""
        order, _ = self.data.holes_by_variable
        own = [self.standardised(c, cells).T.ravel() for c, cells in enumerate(self.cells)]
        fills = np.empty(len(order))
        fills[order] = np.concatenate(own)
        return fills

    @cached_property
    def completed(self) -> Floats:
        """The standardised matrix, with the holes filled."""
        completed = self.data.values.copy()
        completed[self.data.holes] = self.fills() if self._fills is None else self._fills
        return completed

    def in_model_units(self, c: int, standardised: Floats) -> Floats:
        coding = self.data.coding
        variables = coding.variables(c)
        return coding.center[variables] + coding.scale[variables] * standardised

    def standardised(self, c: int, model: Floats) -> Floats:
        """A column's model numbers as its variables, along a new last axis."""
        coding, values = self.data.coding, model[..., None]
        variables = coding.variables(c)
        if self.data.treatments[c].dummies:
            values = 1.0 * (values == np.arange(1, variables.stop - variables.start + 1))
        return (values - coding.center[variables]) / coding.scale[variables]

    def column(self, c: int) -> Floats:
        """A whole column in model numbers."""
        numbers = self.data.numbers[:, c].copy()
        numbers[self.data.missing[c]] = self.cells[c]
        return numbers

    def numbers_of(self, name: Hashable) -> Floats:
        """A whole column in the numbers that rules speak of."""
        if (c := self.data.position.get(name)) is None:
            return self.data.observed(name)
        return self.data.treatments[c].from_model(self.column(c))

    def possible(self, c: int, model: Floats) -> Floats:
        """The nearest model numbers that a column's holes can take."""
        return self.data.treatments[c].possible(model, self.data.limits(c))

    def put(self, c: int, model: Floats) -> None:
        """Replace a column's imputed cells. A change to an own column goes to the whole cluster."""
        if self.data.is_own(c):
            model = self.data.shared(c, model, model != self.cells[c])
        if self._fills is not None or "completed" in vars(self):
            variables = self.data.coding.variables(c)
            self.completed[self.data.missing[c], variables] = self.standardised(c, model)
        self.cells[c] = model
