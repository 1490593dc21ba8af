"""Nested logistic regressions, each with a random intercept for each cluster.

The intercepts are τz, with z ~ N(0, 1). Given z, τ is one more slope of the usual regression, which
mixes well where clusters say little. Given the clusters' whole intercepts, τ and the slopes between
clusters are drawn again, which mixes well where they say much (Yu and Meng's interweaving, 2011).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mlmissing.plugin import Bools, Floats, Ints, cholesky, kernel, subkernel
from mlmissing_plugins.chained.linear import solve_transposed
from mlmissing_plugins.chained.logit import (
    MOST_STEPS,
    LogitEquation,
    LogitModel,
    draw_slopes,
    gathered,
)
from mlmissing_plugins.chained.matrix import Layout, Matrix, Singles, predict
from mlmissing_plugins.chained.means import ClusteredMatrix

PRIOR_SD = 3.0
"""Of τ, whose prior is half-normal."""
FIRST_SD = 0.7
MOST_RELATED = 5
LOGISTIC_SCALE = 0.6
"""A logistic proposal of this scale is nearly normal, and its tails stop a chain sticking."""


@dataclass(frozen=True, kw_only=True)
class MixedLogitModel(LogitModel):
    """Its first `n_between` terms are the same through each cluster. τ has the last penalty."""

    n_between: int
    seen_rows: Ints
    seen_levels: Ints
    seen_weights: Floats
    """The members of clusters that observe the column, their places in `levels`, and weights."""
    n_clusters: int
    refit_every: int
    is_mixed = True

    @property
    def cost(self) -> float:
        k, depth = len(self.terms), math.log2(len(self.levels))
        per_split = 60_000 + self.n_clusters * (150 + self.n_between**2 / 8)
        per_row = depth * (40 + k + k * k / 16)
        return super().cost + len(self.splits) * per_split + len(self.seen_rows) * per_row

    def start(self, layout: Layout) -> "MixedLogitEquation":
        return MixedLogitEquation(self, layout)


class Split(NamedTuple):
    """The rows that inform one split's intercepts, and whether each is on its first side."""

    rows: Ints
    events: Bools
    weights: Floats


class MixedLogitEquation(LogitEquation):
    """It also keeps each split's z, and as `unshared`, its SD given the other splits'."""

    model: MixedLogitModel
    n_draws = 0

    def __init__(self, model: MixedLogitModel, layout: Layout) -> None:
        super().__init__(model, layout)
        self.z, self.seen = np.zeros((len(model.splits), model.n_clusters)), []
        self.unshared = np.ones(len(model.splits))
        for first, middle, stop in model.splits:
            inside = (first <= model.seen_levels) & (model.seen_levels < stop)
            events = model.seen_levels[inside] < middle
            self.seen.append(Split(model.seen_rows[inside], events, model.seen_weights[inside]))

    def __copy__(self) -> Self:
        other = super().__copy__()
        other.z[:], other.unshared[:] = self.z, self.unshared
        return other

    def draw(self, matrix: Matrix, rng: np.random.Generator) -> Floats:
        assert isinstance(matrix, ClusteredMatrix)
        model, places = self.model, self.places[self.model.n_between :]
        if self.n_draws < model.refit_every or self.n_draws % model.refit_every == 0:
            design = gathered(matrix.values, np.append(self.places, 0), self.rows)  # z comes last.
            self.drawn = [self._draw_split(s, matrix, design, rng) for s in range(len(self.seen))]
        self.n_draws += 1
        levels = np.zeros(len(model.target.holes), np.int64)
        for (first, middle, _), (slopes, intercepts) in zip(model.splits, self.drawn, strict=True):
            # A hole is held at the first level of the set that it has reached.
            waiting = np.flatnonzero(levels == first)
            holes = model.target.holes[waiting]
            logits = predict(matrix.values, places, slopes, holes)
            logits += intercepts[matrix.members.of_row[holes]]
            levels[waiting[rng.logistic(size=len(holes)) > logits]] = middle
        return model.levels.take(levels)

    def _draw_split(
        self, s: int, matrix: ClusteredMatrix, design: Singles, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """One split's slopes within clusters, and each cluster's intercept."""
        model, k, z, seen = self.model, self.model.n_between, self.z[s], self.seen[s]
        first, middle, stop = self.starts[model.splits[s]]
        clusters = matrix.members.of_row[self.rows[first:stop]]
        design[-1, first:stop] = z[clusters]
        fit = model.penalties[s], self.slopes[s], self.factors[s]
        normals = rng.standard_normal(len(design) + 1)
        slopes = draw_slopes(design, self.weights, first, middle, stop, *fit, normals)

        # A school with many pupils at one level has few at others, so the splits' z are related.
        others = self.z[[t for t in range(min(len(self.z), MOST_RELATED)) if t != s]]
        between = np.vstack([matrix.means[self.places[:k]], others])
        intercepts = slopes[:k] @ between[:k] + slopes[-1] * z
        drawn, sd = np.append(slopes[:k], np.zeros(len(others))), FIRST_SD
        if z.any():
            is_seen = np.bincount(clusters, minlength=len(z)) > 0
            penalties = np.append(model.penalties[s, :k], np.ones(len(others)))
            chi_square = rng.chisquare(max(int(is_seen.sum()) - 1, 1))
            noise = rng.standard_normal(len(drawn)), chi_square, rng.random()
            sd = abs(slopes[-1]) * self.unshared[s]
            sd = _draw_between(intercepts, between, is_seen, penalties, drawn, sd, *noise)

        expected = drawn @ between
        offsets = predict(matrix.values, self.places[k:], slopes[k:-1], seen.rows)
        rows = offsets, seen.events, seen.weights, matrix.members.of_row[seen.rows]
        _draw_intercepts(
            intercepts, expected, sd, *rows, rng.logistic(size=len(z)), rng.random(len(z))
        )
        total = math.sqrt(sd**2 + np.mean((drawn[k:] @ others) ** 2))
        z[:], self.unshared[s] = (intercepts - drawn[:k] @ between[:k]) / total, sd / total
        self.slopes[s, :k], self.slopes[s, -1] = drawn[:k], total  # The next fit starts here.
        return slopes[k:-1], intercepts


@kernel
def _draw_between(
    intercepts: Floats,
    between: Floats,
    is_seen: Bools,
    penalties: Floats,
    slopes: Floats,
    sd: float,
    normals: Floats,
    chi_square: float,
    uniform: float,
) -> float:
    """Regress the intercepts on the terms `between` clusters: draw their `slopes`, and return τ."""
    k, sd = len(between), max(sd, 1e-3)
    both, factor = np.empty((k + 1, len(intercepts))), np.zeros((k + 1, k + 1))
    for i in range(k + 1):
        for j in range(len(intercepts)):
            both[i, j] = (between[i, j] if i < k else intercepts[j]) * is_seen[j] / sd
    sums = np.dot(both, both.T)
    for i in range(k):
        sums[i, i] += penalties[i]
    cholesky(sums, factor)
    for i in range(k):
        slopes[i] = factor[k, i] + normals[i]
    solve_transposed(factor, slopes)
    squares = 0.0
    for j in range(len(intercepts)):
        residual = both[k, j]
        for i in range(k):
            residual -= slopes[i] * both[i, j]
        squares += residual**2
    # The proposal is the posterior under a flat prior, so the prior's ratio accepts it or not.
    proposed = max(sd * math.sqrt(squares / chi_square), 1e-3)
    return proposed if math.log(uniform) < (sd**2 - proposed**2) / (2 * PRIOR_SD**2) else sd


@kernel
def _draw_intercepts(
    intercepts: Floats,
    expected: Floats,
    sd: float,
    offsets: Floats,
    events: Bools,
    weights: Floats,
    clusters: Ints,
    logistics: Floats,
    uniforms: Floats,
) -> None:
    """A Metropolis–Hastings step for each cluster, proposed around the mode of its posterior."""
    n = len(intercepts)
    odds, n_events = np.empty(len(offsets)), np.zeros(n)
    for i in range(len(offsets)):
        odds[i] = math.exp(min(max(offsets[i], -40.0), 40.0))
        n_events[clusters[i]] += weights[i] * events[i]
    modes, factors, slope, curvature = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for j in range(n):
        modes[j] = expected[j]
    for _ in range(MOST_STEPS):
        for j in range(n):
            factors[j], curvature[j] = math.exp(min(modes[j], 40.0)), 1 / sd**2
            slope[j] = n_events[j] - (modes[j] - expected[j]) / sd**2
        for i in range(len(odds)):
            j = clusters[i]
            chance = 1 - 1 / (1 + odds[i] * factors[j])
            slope[j] -= weights[i] * chance
            curvature[j] += weights[i] * chance * (1 - chance)
        largest = 0.0
        for j in range(n):
            modes[j] += min(max(slope[j] / curvature[j], -1.5), 1.5)
            largest = max(largest, slope[j] ** 2 / curvature[j])
        if largest < 0.5:
            break

    proposed, gains, ratios = np.empty(n), np.empty(n), np.ones(n)
    old_odds, new_odds = np.empty(n), np.empty(n)
    for j in range(n):
        scale, now = LOGISTIC_SCALE / math.sqrt(curvature[j]), intercepts[j]
        new = proposed[j] = modes[j] + scale * logistics[j]
        gains[j] = n_events[j] * (new - now) + _log_logistic((now - modes[j]) / scale)
        gains[j] += ((now - expected[j]) ** 2 - (new - expected[j]) ** 2) / (2 * sd**2)
        gains[j] -= _log_logistic(logistics[j])
        old_odds[j], new_odds[j] = math.exp(min(now, 40.0)), math.exp(min(new, 40.0))
    for i in range(len(odds)):
        j = clusters[i]
        ratio = (1 + odds[i] * old_odds[j]) / (1 + odds[i] * new_odds[j])
        if weights[i] == 1 and 1e-100 < ratios[j] < 1e100:  # Multiplying saves a logarithm.
            ratios[j] *= ratio
        else:
            gains[j] += weights[i] * math.log(ratio)
    for j in range(n):
        if math.log(uniforms[j]) < gains[j] + math.log(ratios[j]):
            intercepts[j] = proposed[j]


@subkernel
def _log_logistic(x: float) -> float:
    return -abs(x) - 2 * math.log1p(math.exp(-abs(x)))
