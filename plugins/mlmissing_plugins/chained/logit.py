"""A category as nested, penalised logistic regressions.

Its levels are split into two sets, and each set again, and one regression chooses at each split.
With like levels kept together that fits as well as one multinomial logit, at far less cost.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mlmissing.plugin import Floats, Ints, cholesky, kernel
from mlmissing_plugins.chained.linear import solve_transposed
from mlmissing_plugins.chained.matrix import BLOCK, Layout, Matrix, Singles, predict
from mlmissing_plugins.chained.target import Target

MOST_STEPS = 25


@dataclass(frozen=True)
class LogitModel:
    """Each row of `splits` is (first, middle, stop): a set of `levels`, and where it divides."""

    target: Target
    terms: list[int]
    levels: Floats
    splits: Ints
    penalties: Floats
    weights: Floats
    name = "logit"
    is_mixed = False
    saving = 0.0

    @property
    def needs(self) -> list[int]:
        return self.terms

    @property
    def cost(self) -> float:
        """About how many nanoseconds a draw takes."""
        k, n = len(self.terms), len(self.target.rows) + len(self.target.holes)
        return n * (k + math.log2(len(self.levels)) * (25 + k / 2)) + 3 * k * k * len(self.splits)

    def start(self, layout: Layout) -> "LogitEquation":
        return LogitEquation(self, layout)


class LogitEquation:
    """It keeps each split's estimate and information, from which the next fit starts."""

    def __init__(self, model: LogitModel, layout: Layout) -> None:
        self.model, self.layout, self.places = model, layout, layout.places(model.terms)
        by_level = [model.target.rows[model.target.known == level] for level in model.levels]
        self.rows, self.starts = np.concatenate(by_level), np.cumsum([0, *map(len, by_level)])
        self.weights = np.concatenate(
            [model.weights[model.target.known == level] for level in model.levels]
        ).astype(np.float32)
        shape = model.penalties.shape
        self.slopes, self.factors = np.zeros(shape), np.zeros((*shape, shape[1]))
        first, middle, stop = self.starts[model.splits.T]
        self.slopes[:, 0] = np.log((middle - first) / (stop - middle))

    def __copy__(self) -> Self:
        other = type(self)(self.model, self.layout)
        other.slopes[:], other.factors[:] = self.slopes, self.factors
        return other

    def draw(self, matrix: Matrix, rng: np.random.Generator) -> Floats:
        model = self.model
        fits = model.penalties, self.slopes, self.factors
        rows = self.rows, self.weights, self.starts, model.target.holes
        noise = (
            rng.standard_normal((len(model.splits), len(model.terms) + 1)),
            rng.random(len(rows[-1])),
        )
        return model.levels.take(
            _draw_levels(matrix.values, self.places, *rows, model.splits, *fits, *noise)
        )


@kernel
def _draw_levels(
    values: Singles,
    places: Ints,
    rows: Ints,
    weights: Singles,
    starts: Ints,
    holes: Ints,
    splits: Ints,
    penalties: Floats,
    slopes: Floats,
    factors: Floats,
    normals: Floats,
    uniforms: Floats,
) -> Ints:
    """Each hole's level, by position. `rows` are sorted by theirs, which begin at `starts`."""
    design = gathered(values, places, rows)
    levels, waiting = np.zeros(len(holes), np.int64), np.empty_like(holes)
    for s in range(len(splits)):
        first, middle, stop = starts[splits[s, 0]], starts[splits[s, 1]], starts[splits[s, 2]]
        drawn = draw_slopes(
            design, weights, first, middle, stop, penalties[s], slopes[s], factors[s], normals[s]
        )
        # A hole is held at the first level of the set that it has reached.
        n_waiting = 0
        for i in range(len(holes)):
            waiting[n_waiting] = holes[i]
            n_waiting += levels[i] == splits[s, 0]
        logits, n_waiting = predict(values, places, drawn, waiting[:n_waiting]), 0
        for i in range(len(holes)):
            if levels[i] == splits[s, 0]:
                # Whichever side it falls, its uniform is stretched to serve the next split.
                chance = 1 / (1 + np.exp(-logits[n_waiting]))
                if uniforms[i] < chance:
                    uniforms[i] /= chance
                else:
                    levels[i], uniforms[i] = splits[s, 1], (uniforms[i] - chance) / (1 - chance)
                n_waiting += 1
    return levels


@kernel
def gathered(values: Singles, places: Ints, rows: Ints) -> Singles:
    design = np.empty((len(places), len(rows)), np.float32)
    for j in range(len(places)):
        own = values[places[j]]
        for i in range(len(rows)):
            design[j, i] = own[np.uint64(rows[i])]
    return design


@kernel
def draw_slopes(
    design: Singles,
    weights: Singles,
    first: int,
    middle: int,
    stop: int,
    penalty: Floats,
    slopes: Floats,
    factor: Floats,
    normals: Floats,
) -> Floats:
    """Update one split's estimate, and draw from the normal approximation to its posterior."""
    _fit(design, weights[first:stop], first, middle, stop, penalty, slopes, factor)
    k, drawn = len(slopes), np.empty(len(slopes))
    for j in range(k):
        drawn[j] = normals[j]
    solve_transposed(factor, drawn)
    for j in range(k):
        drawn[j] += slopes[j]
    drawn[0] += _intercept_shift(
        _logits(design, first, stop, drawn), weights[first:stop], middle - first, normals[k]
    )
    return drawn


@kernel
def _fit(
    design: Singles,
    weights: Singles,
    first: int,
    middle: int,
    stop: int,
    penalty: Floats,
    slopes: Floats,
    factor: Floats,
) -> None:
    """Newton's method on the rows from `first` to `stop`, which are events before `middle`.

    Between sweeps the estimate moves by less than its own error, so one step with the old
    information is usually enough. The information is computed afresh when it is not.
    """
    k, n = len(slopes), stop - first
    residuals, step = np.empty(n, np.float32), np.zeros(k)
    is_fresh = factor[0, 0] == 0
    for _ in range(MOST_STEPS):
        logits = _logits(design, first, stop, slopes)
        for i in range(n):
            residuals[i] = (first + i < middle) - 1 / (1 + np.exp(-logits[i]))
        if is_fresh:
            cholesky(_information(design, weights, first, residuals, penalty), factor)
        decrement = 0.0
        for j in range(k):
            own, score = design[j, first:], np.float32(0)
            for i in range(n):
                score += own[i] * residuals[i] * weights[i]
            rest = score - penalty[j] * slopes[j]
            for t in range(j):
                rest -= factor[j, t] * step[t]
            step[j] = rest / factor[j, j]
            decrement += step[j] ** 2
        is_near = decrement < (0.5 if is_fresh else 2 + 0.5 * k)
        if is_near or is_fresh:
            solve_transposed(factor, step)
            moves, squares, weight = _logits(design, first, stop, step), 0.0, 1e-9
            for i in range(n):
                squares, weight = (
                    squares + abs(residuals[i]) * moves[i] ** 2,
                    weight + abs(residuals[i]),
                )
            for j in range(k):  # A long step overshoots where the levels are nearly separated.
                slopes[j] += step[j] / max(1.0, np.sqrt(squares / weight) / 1.5)
        if is_near:
            return
        is_fresh = True


@kernel
def _information(
    design: Singles, weights: Singles, first: int, residuals: Singles, penalty: Floats
) -> Floats:
    k, total = len(design), np.zeros((len(design), len(design)))
    for start in range(0, len(residuals), BLOCK):
        size = min(BLOCK, len(residuals) - start)
        block, roots = np.empty((k, size)), np.empty(size)
        for i in range(size):
            roots[i] = np.sqrt(
                weights[start + i] * abs(residuals[start + i]) * (1 - abs(residuals[start + i]))
                + 1e-6
            )
        for j in range(k):
            own = design[j, first + start :]
            for i in range(size):
                block[j, i] = own[i] * roots[i]
        part = np.dot(block, block.T, np.empty((len(block), len(block))))
        for j in range(k):
            for t in range(k):
                total[j, t] += part[j, t]
    for j in range(1, k):
        total[j, j] += penalty[j]
    return total


@kernel
def _logits(design: Singles, first: int, stop: int, slopes: Floats) -> Singles:
    logits = np.zeros(stop - first, np.float32)
    for j in range(len(slopes)):
        own, slope = design[j, first:], np.float32(slopes[j])
        for i in range(len(logits)):
            logits[i] += slope * own[i]
    return logits


@kernel
def _intercept_shift(logits: Singles, weights: Singles, n_events: int, normal: float) -> float:
    """Draw the intercept again given the drawn slopes, so that it expects the observed events.

    Noise in the slopes would otherwise make every rare level too common.
    """
    for i in range(len(logits)):
        logits[i] = np.exp(min(max(-logits[i], np.float32(-60)), np.float32(60)))
    shift, information = 0.0, 1.0
    for _ in range(MOST_STEPS):
        odds, expected, spread = np.float32(np.exp(-shift)), np.float32(0), np.float32(1e-3)
        for i in range(len(logits)):
            chance = np.float32(1) / (np.float32(1) + odds * logits[i])
            expected, spread = (
                expected + weights[i] * (chance - np.float32(i < n_events)),
                spread + weights[i] * chance * (np.float32(1) - chance),
            )
        step, information = float(-expected / spread), float(spread)
        shift += min(max(step, -1.5), 1.5)
        if abs(step) < 0.1:
            break
    return shift + normal / math.sqrt(information + 0.5)
