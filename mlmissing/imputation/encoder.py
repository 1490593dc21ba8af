"""The way from the table's numbers to the data that a method sees, and back, for one group."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.data.coding import Coding, encode
from mlmissing.data.columns import Column
from mlmissing.data.table import measure
from mlmissing.imputation.clusters import Clusters
from mlmissing.imputation.draft import ImputationData
from mlmissing.imputation.dummies import exclusive_sets
from mlmissing.imputation.rules import Rules
from mlmissing.imputation.terms import FormulaTerms
from mlmissing.imputation.treatments import Treatment
from mlmissing.patterns.grouping import group_rows
from mlmissing.regression.families import Family
from mlmissing.regression.formula import Formula


class Observed(NamedTuple):
    """Rows of the table: their numbers, and by column, the ranges that their holes lie in."""

    numbers: Floats
    ranges: Mapping[Hashable, Floats]
    clusters: Ints | None = None
    """Each row's cluster, if the imputer models them."""

    def take(self, rows: Ints | slice) -> "Observed":
        ranges = {name: own[rows] for name, own in self.ranges.items()}
        clusters = None if self.clusters is None else self.clusters[rows]
        return Observed(self.numbers[rows], ranges, clusters)

    def above(self, other: "Observed") -> "Observed":
        def ranges(of: Observed, name: Hashable) -> Floats:
            return of.ranges.get(name, np.tile([-np.inf, np.inf, 0.0], (len(of.numbers), 1)))

        names = {*self.ranges, *other.ranges}
        stacked = {name: np.vstack([ranges(self, name), ranges(other, name)]) for name in names}
        clusters = None
        if self.clusters is not None and other.clusters is not None:
            clusters = np.append(self.clusters, other.clusters)
        return Observed(np.vstack([self.numbers, other.numbers]), stacked, clusters)


@dataclass(frozen=True)
class Encoder:
    """It drops the columns that are constant in the group, and joins dummies into categories."""

    members: list[list[int]]
    """For each of the method's columns, the table's columns that it stands for."""
    treatments: list[Treatment]
    constants: dict[Hashable, float]
    rules: Rules
    terms: FormulaTerms | None
    coding: Coding
    is_own: Bools | None
    """Which of the method's columns are a cluster's own; None if the rows have no clusters."""

    @classmethod
    def fit(
        cls,
        treatments: Sequence[Treatment],
        observed: Observed,
        rules: Rules,
        formula: Formula | None,
        family: Family | None,
        is_whole_table: bool,
        own_names: Collection[Hashable] = (),
    ) -> tuple["Encoder", ImputationData]:
        numbers, constants = observed.numbers, {}
        if not is_whole_table:
            measured = measure([treatment.column for treatment in treatments], numbers)
            constants = {each.name: each.low for each in measured if not each.low < each.high}
            treatments = [t.within(numbers[:, c]) for c, t in enumerate(treatments)]
        named = {*rules.columns, *constants, *(formula.columns if formula else ())}
        members = _members(treatments, numbers, named)
        members = [own for own in members if treatments[own[0]].column.name not in constants]
        numbers = _joined(numbers, members)
        own = [
            _treatment([treatments[c] for c in each], numbers[:, k])
            for k, each in enumerate(members)
        ]
        terms = FormulaTerms.of(formula, family, own, rules.derived) if formula and family else None
        model, columns = _model_numbers(own, numbers), [treatment.column for treatment in own]
        if not is_whole_table or model is not numbers:
            columns = measure([treatment.model_column() for treatment in own], model)
        coding, values = encode(columns, model)
        is_own = None
        if observed.clusters is not None and 1 < len(np.unique(observed.clusters)) < len(model):
            is_own = np.zeros(len(columns), np.bool_)
            for k, each in enumerate(members):
                is_own[k] = all(treatments[c].column.name in own_names for c in each)
        encoder = cls(members, own, constants, rules, terms, coding, is_own)
        return encoder, encoder._data(model, values, observed, len(model))

    def encode(self, observed: Observed, n_fitted: int) -> ImputationData:
        """The fitted rows, if they are needed, and then new ones."""
        model = _model_numbers(self.treatments, _joined(observed.numbers, self.members))
        return self._data(model, self.coding.apply(model), observed, n_fitted)

    def decode(
        self, data: ImputationData, numbers: Floats, drawn: list[Floats]
    ) -> dict[int, Floats]:
        """From imputations × holes of each of the method's columns, the same for the table's."""
        cells = {}
        for k, own in enumerate(self.members):
            if len(own) == 1:
                cells[own[0]] = drawn[k]
                continue
            levels = np.tile(data.observed(self.treatments[k].column.name), (len(drawn[k]), 1))
            levels[:, data.missing[k]] = drawn[k]
            for level, c in enumerate(own, 1):
                cells[c] = 1.0 * (levels[:, np.isnan(numbers[:, c])] == level)
        return cells

    def _data(
        self, model: Floats, values: Floats, observed: Observed, n_fitted: int
    ) -> ImputationData:
        clusters = None
        if self.is_own is not None and observed.clusters is not None:
            clusters = Clusters.of(observed.clusters, self.is_own, n_fitted)
        return ImputationData(
            values,
            group_rows(np.isnan(values)),
            self.coding,
            pd.RangeIndex(len(values)),
            treatments=self.treatments,
            numbers=model,
            n_fitted=n_fitted,
            rules=self.rules,
            terms=self.terms,
            clusters=clusters,
            ranges=observed.ranges,
            constants=self.constants,
        )


def _members(
    treatments: Sequence[Treatment], numbers: Floats, named: set[Hashable]
) -> list[list[int]]:
    """Each column alone, but for dummies that are missing together and that no rule names."""
    members = {c: [c] for c in range(len(treatments))}
    for own in exclusive_sets(treatments, numbers):
        holes = np.isnan(numbers[:, own])
        if (holes == holes[:, :1]).all() and not named & {treatments[c].column.name for c in own}:
            members = {c: each for c, each in members.items() if c not in own[1:]} | {own[0]: own}
    return list(members.values())


def _joined(numbers: Floats, members: list[list[int]]) -> Floats:
    """A set of dummies becomes the place of its 1, counted from 1, or 0 if it has none."""
    if len(members) == numbers.shape[1]:
        return numbers

    def level(dummies: Floats) -> Floats:
        places: Floats = np.where(
            (dummies == 1).any(1), 1 + (dummies == 1).argmax(1), dummies.sum(1)
        )
        return places

    return np.array(
        [level(numbers[:, own]) if own[1:] else numbers[:, own[0]] for own in members]
    ).T


def _treatment(members: list[Treatment], numbers: Floats) -> Treatment:
    if len(members) == 1:
        return members[0]
    names = [str(treatment.column.name) for treatment in members]
    (column,) = measure([Column(" / ".join(names), ("none", *names))], numbers[:, None])
    return Treatment(column, "nominal", numbers, dummies=True, members=tuple(names)).within(numbers)


def _model_numbers(treatments: Sequence[Treatment], numbers: Floats) -> Floats:
    """The columns as the method should see them."""
    if not any(treatment.is_recoded for treatment in treatments):
        return numbers
    return np.array([t.to_model(numbers[:, c]) for c, t in enumerate(treatments)]).T
