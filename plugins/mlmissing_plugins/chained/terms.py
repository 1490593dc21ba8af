"""The terms that a regression can have: a column as it is, straightened, level by level, or bent
at a knot, products of two of those, and their means in each cluster."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mlmissing.plugin import Floats, ImputationData, Ints, Treatment

CONSTANT, LINEAR, LEVEL, LOGARITHM, HINGE, PRODUCT, MEAN = range(7)
"""The shapes of a term."""
LEAST_SKEW = 0.5
FEWEST_AT_LEVEL = 5
LEAST_SPREAD = 0.1
"""In SDs of a term. Means that differ by less than this are not magnified in standardising."""
KNOTS = (0.15, 0.5, 0.85)
OFFSETS = np.geomspace(0.003, 3, 16)[:, None]
"""In SDs beyond the short tail's end: where the logarithm that straightens a column may start."""


class Role(IntEnum):
    """How readily a term enters a regression."""

    MAIN = 0
    """Always, unless there are too many."""
    USUAL = 1
    """Where the rows allow, since analyses often have it: a logarithm, or a term per level."""
    EXTRA = 2
    """On evidence."""


class Term(NamedTuple):
    """`(shape(x) − center) / scale`, where x is a column in model numbers."""

    shape: int
    column: int
    role: Role
    knot: float = 0.0
    """A level, a hinge's knot, or a logarithm's origin."""
    edge: float = 0.0
    """The observed value nearest to a logarithm's origin. It is constant beyond that."""
    center: float = 0.0
    scale: float = 1.0
    first: int = 0
    second: int = 0
    """The terms that a product multiplies. A mean has only the first."""
    line: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """A hinge's observed range, and its average slope, which it follows beyond that. A bend that
    was followed further would let two holes in one row push each other ever outwards."""


@dataclass
class Terms:
    """Every term that some regression may use, by its number. Term 0 is the constant."""

    all: list[Term] = field(default_factory=lambda: [Term(CONSTANT, -1, Role.MAIN)])
    of_column: list[list[int]] = field(default_factory=list)
    products: dict[tuple[int, int], int] = field(default_factory=dict)
    means: dict[int, int] = field(default_factory=dict)
    """For a main term that varies both within and between clusters, the term that is its mean."""

    @classmethod
    def of(cls, data: ImputationData) -> "Terms":
        """The candidates for each column."""
        terms = cls()
        for c, treatment in enumerate(data.treatments):
            own = _candidates(c, treatment, data.known(c)[1][:20_000])
            terms.of_column.append(list(range(len(terms.all), len(terms.all) + len(own))))
            terms.all += own
        if data.clusters:
            terms._add_means(data, data.clusters.of_row)
        return terms

    def _add_means(self, data: ImputationData, of_row: Ints) -> None:
        for t, term in enumerate(self.all[1:], 1):
            if term.role != Role.MAIN or data.is_own(term.column):
                continue
            rows, known = data.known(term.column)
            values = known == term.knot if term.shape == LEVEL else known
            values = (values - term.center) / term.scale
            counts = np.bincount(of_row[rows])
            means = np.bincount(of_row[rows], values)[counts > 0] / counts[counts > 0]
            if means.std() > 1e-6 or len(rows) < data.n_fitted:
                self.means[t] = len(self.all)
                scale = max(means.std(), LEAST_SPREAD * values.std())
                self.all.append(
                    term._replace(shape=MEAN, center=means.mean(), scale=scale, first=t)
                )

    def shaped(self, c: int, shape: int) -> list[int]:
        return [t for t in self.of_column[c] if self.all[t].shape == shape]

    def columns(self, t: int) -> set[int]:
        term = self.all[t]
        return {
            self.all[k].column
            for k in ([term.first, term.second] if term.shape == PRODUCT else [t])
        }

    def product(self, first: int, second: int) -> int:
        pair = min(first, second), max(first, second)
        if pair not in self.products:
            self.products[pair] = len(self.all)
            self.all.append(Term(PRODUCT, -1, Role.EXTRA, first=pair[0], second=pair[1]))
        return self.products[pair]


def _candidates(c: int, treatment: Treatment, known: Floats) -> list[Term]:
    if treatment.kind in ("binary", "nominal"):
        levels = _levels(c, known, Role.MAIN, fewest=1)
        levels.remove(max(levels, key=lambda term: term.center))
        return levels
    terms = [_standardised(Term(LINEAR, c, Role.MAIN), known)]
    if treatment.kind == "ordered":
        return terms + _levels(c, known, Role.USUAL, FEWEST_AT_LEVEL)
    terms += _straightened(c, known, treatment)
    for knot in np.unique(np.quantile(known, KNOTS)):
        if known.min() < knot < known.max():
            bent = (known - knot).clip(0)
            line = known.min(), known.max(), np.mean(bent * (known - known.mean())) / known.var()
            terms.append(_standardised(Term(HINGE, c, Role.EXTRA, knot, line=line), bent))
    for end in (
        known.min(),
        known.max(),
    ):  # A pile, such as one of zeros, is often a kind of its own.
        if (share := np.mean(known == end)) * len(known) >= max(FEWEST_AT_LEVEL, 0.05 * len(known)):
            terms.append(Term(LEVEL, c, Role.EXTRA, end, center=share))
    return terms


def _levels(c: int, known: Floats, role: Role, fewest: int) -> list[Term]:
    levels, counts = np.unique(known, return_counts=True)
    return [
        Term(LEVEL, c, role, level, center=count / len(known))
        for level, count in zip(levels.tolist(), counts.tolist(), strict=True)
        if count >= fewest
    ]


def _straightened(c: int, known: Floats, treatment: Treatment) -> list[Term]:
    """The logarithm of the distance from an origin, which is chosen to leave the least skew."""
    skew = float(_skew(known))
    if abs(skew) < max(LEAST_SKEW, 2 * np.sqrt(6 / len(known))):
        return []
    edge, sample = known.min() if skew > 0 else known.max(), known[:2000]
    offsets = OFFSETS * known.std()
    offset = offsets[np.abs(_skew(np.log(np.abs(sample - edge) + offsets))).argmin(), 0]
    term = Term(LOGARITHM, c, Role.USUAL, edge - np.sign(skew) * offset, edge)
    return [_standardised(term, np.sign(skew) * np.log(np.abs(known - term.knot)))]


def _skew(numbers: Floats) -> Floats:
    centred = numbers - numbers.mean(axis=-1, keepdims=True)
    squares = centred * centred
    skew: Floats = (squares * centred).mean(axis=-1) / (squares.mean(axis=-1) ** 1.5 + 1e-300)
    return skew


def _standardised(term: Term, values: Floats) -> Term:
    return term._replace(center=float(values.mean()), scale=float(values.std()) or 1.0)
