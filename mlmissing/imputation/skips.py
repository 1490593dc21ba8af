"""Questions that were not asked, because of an earlier answer: found in the data, or declared."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Bools, Floats
from mlmissing.data.clusters import cluster_values
from mlmissing.data.columns import Column
from mlmissing.data.frames import name_cell
from mlmissing.data.table import Table
from mlmissing.errors import DataError
from mlmissing.imputation.calculation import Calculation, NumbersOf
from mlmissing.imputation.design import ImputationDesign
from mlmissing.imputation.treatments import Treatment, by_column, choose_treatments
from mlmissing.notes import remedy
from mlmissing.regression.expressions import read_expression

FEWEST_SKIPPED = 5
"""Fewer holes than this can match a level by chance, even exactly."""
FEWEST_AMONG_HOLES = 20
"""A level with fewer rows may be unanswered only because its rate of holes is high."""
CHANCE = 0.001
"""How often a table whose holes are random may be found to have a skip with other holes."""


class Skip(NamedTuple):
    """`question` is not asked where `condition` holds, which `reason` puts in words."""

    question: Hashable
    condition: Calculation
    reason: str
    is_declared: bool = False
    is_nested: bool = False
    """Whether it is not asked, either, where its screening question was itself skipped."""

    def holds(self, numbers_of: NumbersOf) -> Bools:
        """False where the screening answer is missing."""
        return self.condition(numbers_of) > 0


def choose_skips(
    table: Table,
    treatments: Sequence[Treatment],
    declared: Mapping[Hashable, str] | None = None,
    overruled: Collection[Hashable] = (),
    design: ImputationDesign | None = None,
) -> list[Skip]:
    """The declared skips, and those found in columns that are neither declared nor overruled."""
    names = [column.name for column in table.columns]

    def numbers_of(name: Hashable) -> np.ndarray:
        return table.numbers[:, names.index(name)]

    skips = []
    for question, text in by_column(table, "skips", declared, str).items():
        skip = Skip(question, Calculation.read(text, table, "skips"), text, is_declared=True)
        if (answered := skip.holds(numbers_of) & ~np.isnan(numbers_of(question))).any():
            raise DataError(
                f"The question is declared to be skipped where {text}, but it has an answer there "
                f"({name_cell(table.frame[question], int(answered.argmax()))}). Correct the data "
                "or the condition." + remedy("If that answer is a code, name it in {na_values}.")
            )
        skips.append(skip)
    settled = [*overruled, *(skip.question for skip in skips)]
    for numbers, screens in _evidence(table, treatments, design):
        found = _found_skips(numbers, treatments, screens)
        skips += [skip for skip in found if skip.question not in settled]

    def is_nested(skip: Skip) -> bool:
        outer = [each.holds(numbers_of) for each in skips if each.question in skip.condition.names]
        return bool(outer) and bool(np.isnan(numbers_of(skip.question)[np.any(outer, 0)]).all())

    return [skip._replace(is_nested=is_nested(skip)) for skip in skips]


def screened_questions(table: Table) -> dict[Hashable, Hashable]:
    """Each question that an imputation would leave unfilled, with its screening question."""
    skips = choose_skips(table, choose_treatments(table))
    return {skip.question: skip.condition.names[0] for skip in reversed(skips)}


def _evidence(
    table: Table, treatments: Sequence[Treatment], design: ImputationDesign | None
) -> Iterator[tuple[Floats, list[int]]]:
    """Numbers in which to look for skips, with the screens to try there.

    A column that one school left out is no skipped question, however many pupils it has. So where
    the screen is a cluster's own, each cluster counts once.
    """
    screens = [c for c, treatment in enumerate(treatments) if treatment.points is not None]
    own = [c for c in screens if design and table.columns[c].name in design.known]
    if design and design.of_row is not None and own:
        yield cluster_values(table.numbers, design.of_row, design.of_row.max() + 1), own
    yield table.numbers, [c for c in screens if c not in own]


def _found_skips(
    numbers: Floats, treatments: Sequence[Treatment], tried: list[int]
) -> Iterator[Skip]:
    """Levels of one column at which another is never answered, beyond chance."""
    if not (screens := [(c, np.asarray(treatments[c].points)) for c in tried]):
        return
    missing = np.isnan(numbers).astype(np.float32)
    n_tests = sum(len(points) for _, points in screens) * max(1, missing.any(axis=0).sum())
    candidates: dict[int, list[tuple[int, np.ndarray]]] = {}
    for screen, points in screens:
        at_level = (numbers[:, screen] == points[:, None]).astype(np.float32)
        always = at_level @ missing == at_level.sum(axis=1)[:, None]
        for question in np.flatnonzero(always.any(axis=0) & ~always.all(axis=0)).tolist():
            candidates.setdefault(question, []).append((screen, points[always[:, question]]))

    for question, screening in sorted(candidates.items()):
        unexplained = np.ones(len(missing), np.bool_)
        # A question can have several screens. Each must explain holes that the others do not.
        screening.sort(key=lambda each: -np.isin(numbers[:, each[0]], each[1]).sum())
        for screen, values in screening:
            answers = numbers[unexplained, screen]
            at_level = answers == np.asarray(treatments[screen].points)[:, None]
            sizes, holes = at_level.sum(axis=1), at_level @ missing[unexplained, question]
            is_empty = np.isin(np.asarray(treatments[screen].points), values)
            if holes[~is_empty].any() or sizes[is_empty].sum() < FEWEST_SKIPPED:
                # Holes may be far likelier at some levels than at others, and still be holes.
                rate = ((holes + 1) / (sizes + 3))[~is_empty].max()
                sizes = sizes[is_empty]
                values = values[(sizes >= FEWEST_AMONG_HOLES) & (rate**sizes < CHANCE / n_tests)]
            if len(values):
                unexplained &= ~np.isin(numbers[:, screen], values)
                yield _skip_at(treatments[question].column.name, treatments[screen], values)


def _skip_at(question: Hashable, screen: Treatment, values: np.ndarray) -> Skip:
    among = read_expression(f"screen in {values.tolist()}", ["screen"])
    labels = " or ".join(str(screen.label(value)) for value in values)
    condition = Calculation(among, (Column(screen.column.name),))
    return Skip(question, condition, f"{screen.column.name} is {labels}")
