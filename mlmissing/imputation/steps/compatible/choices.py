"""A conditional logit, in which each row made the first of several choices."""

from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Floats, Ints
from mlmissing.compiled import kernel

NEWTON_STEPS, HALVINGS, BATCH = 3, 6, 64
PRIOR_ROWS = 15
"""The ridge is worth so many rows. It steadies the slopes of a small sample."""
SETTLED = 1.0
"""A step that gains less deviance than this is the last, and needs no check."""


class Choices(NamedTuple):
    offset: Floats
    """Choices × rows."""
    x: Floats
    factors: Floats
    """Each choices × rows × its own variables."""
    pairs: Ints
    """Terms × 2. A term is the product of this variable of `x` and this one of `factors`."""
    weights: Floats


class _Point(NamedTuple):
    theta: Floats
    loglik: float
    scores: Floats
    information: Floats


def draw_choice_model(choices: Choices, rng: np.random.Generator) -> Floats:
    """A draw of the terms' slopes, with the sandwich's spread."""
    weights, choices = choices.weights, Choices._make(map(np.ascontiguousarray, choices))

    def at(theta: Floats) -> _Point:
        return _Point(theta, *_derivatives(choices, theta))

    point = at(np.zeros(len(choices.pairs)))
    ridge = point.information.diagonal() * PRIOR_ROWS / weights.sum() + 1e-9

    def penalised(point: _Point) -> float:
        return float(point.loglik - ridge @ point.theta**2 / 2)

    def towards(point: _Point, score: Floats) -> Floats:
        return np.linalg.solve(point.information + np.diag(ridge), score)

    for _ in range(NEWTON_STEPS):
        step = towards(point, score := weights @ point.scores - ridge * point.theta)
        if step @ score < SETTLED:
            point = point._replace(theta=point.theta + step)
            break
        trials = (at(point.theta + step / 2**halving) for halving in range(HALVINGS))
        point = next((trial for trial in trials if penalised(trial) > penalised(point)), point)
    noise = towards(point, (weights * rng.standard_normal(len(weights))) @ point.scores)
    return np.asarray(point.theta + noise)


@kernel
def _derivatives(choices: Choices, theta: Floats) -> tuple[float, Floats, Floats]:
    """The log-likelihood, each row's score and the information. A term with no value is 0."""
    offset, x, factors, pairs, weights = choices
    (count, n), size = offset.shape, len(theta)
    loglik, scores, information = 0.0, np.zeros((n, size)), np.zeros((size, size))
    terms, chances, means = np.empty((BATCH * count, size)), np.empty(count), np.empty(size)
    for i in range(n):
        first, top, total = i % BATCH * count, -np.inf, 0.0
        for k in range(count):
            index = offset[k, i] - offset[0, i]
            for j in range(size):
                term = x[k, i, np.uint64(pairs[j, 0])] * factors[k, i, np.uint64(pairs[j, 1])]
                terms[first + k, j] = term if np.isfinite(term) else 0.0
                index += theta[j] * terms[first + k, j]
            chances[k], top = index, max(top, index)
        loglik += weights[i] * (chances[0] - top)
        for k in range(count):
            chances[k] = np.exp(chances[k] - top)
            total += chances[k]
        loglik -= weights[i] * np.log(total)
        for j in range(size):
            means[j] = 0.0
            for k in range(count):
                means[j] += chances[k] * terms[first + k, j]
            means[j] /= total
            scores[i, j] = terms[first, j] - means[j]
        for k in range(count):
            root = np.sqrt(weights[i] * chances[k] / total)
            for j in range(size):
                terms[first + k, j] = root * (terms[first + k, j] - means[j])
        if (i + 1) % BATCH == 0 or i + 1 == n:
            more = np.dot(terms[: first + count].T, terms[: first + count])
            for j in range(size):
                for k in range(size):
                    information[j, k] += more[j, k]
    return loglik, scores, information
