"""A correction to the draws of a predictor, for models that are not exactly true.

If the analysis leaves out a curve, or its errors are not normal, then draws that obey it differ
from real values, and pull the estimates away from those of the complete data. The rows that observe
the predictor show the difference. The draws' density is therefore multiplied by exp(θ′t), where t
holds the terms of the analysis's own estimating equations, and θ makes draws for those rows
reproduce the t that they really have. If the models are true, θ is zero but for chance.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.imputation.steps.compatible.covariates import Covariates, Prior
from mlmissing.imputation.steps.compatible.outcome import OutcomeModel

CHOICES, MOST_ROWS, ROWS_PER_TERM = 8, 2000, 4
"""The observed value is one of so many choices, in at most so many rows. Too few give no tilt."""
NEWTON_STEPS, HALVINGS = 3, 6
FARTHEST, PENALTY = 2.5, 5.0
"""The limit of a variable and of the log odds in the model of the holes, and that model's ridge."""

Tilt: TypeAlias = Callable[[Mapping[int, Floats], Ints], Floats]
"""Gives θ′t for some candidates in some rows: candidates × rows."""


def draw_tilt(
    models: Sequence[OutcomeModel],
    c: int,
    prior: Prior,
    covariates: Covariates,
    rng: np.random.Generator,
) -> Tilt | None:
    """There is none where the observed values cannot stand for the holes, or are too few."""
    design, columns = covariates.design, covariates.columns
    data, analysed = columns.data, columns.analysed_rows
    is_hole = np.isnan(data.numbers[analysed, c])
    is_limited = data.censored(c).any() or data.limits(c).shape[1] > 1
    if data.is_own(c) or is_limited or is_hole.all() or not is_hole.any():
        return None
    others = np.hstack([design.without(columns.moved_by(c)), covariates.features(models[-1])])
    rows, weights = analysed[~is_hole], _likeness(others[analysed], is_hole)
    if len(rows) > MOST_ROWS:
        chosen = rng.choice(len(rows), MOST_ROWS, replace=False)
        rows, weights = rows[chosen], weights[chosen]
    weights *= weights.sum() / (weights @ weights)

    def factors(moved: Mapping[int, Floats], rows: Ints) -> Floats:
        """Each term of t is a variable of the design, alone or times a model's score."""
        scores = [model.scores(moved, rows) for model in models]
        return np.concatenate([np.ones_like(scores[0][..., :1]), *scores], axis=-1)

    choices = prior(rows, CHOICES)
    choices[0] = columns.model[c][rows]
    moved = columns.following(c, choices, rows)
    x, scores = design.times(np.eye(design.x.shape[1]), moved, rows), factors(moved, rows)
    terms = np.nan_to_num(x, posinf=0, neginf=0)[..., None] * scores[..., None, :]
    terms -= terms[0].copy()
    varies = terms.any(axis=(0, 1))
    if weights.sum() < ROWS_PER_TERM * varies.sum():
        return None
    offset = np.sum([model.log_likelihood(moved, rows, False) for model in models], axis=0)
    theta = np.zeros(varies.shape)
    theta[varies] = _draw_logit(offset - offset[0], terms[..., varies], weights, rng)

    def tilt(moved: Mapping[int, Floats], rows: Ints) -> Floats:
        each = np.einsum("...e,...e->...", design.times(theta, moved, rows), factors(moved, rows))
        return np.where(np.isfinite(each), each, 0)

    return tilt


def _likeness(x: Floats, is_hole: Bools) -> Floats:
    """Weights that make the observed rows resemble the holes, where the tilt has to hold.

    They are the odds of a hole after one Newton step of a logit, which keeps them moderate.
    """
    x, share = x.clip(-FARTHEST, FARTHEST), is_hole.mean()
    x -= x.mean(axis=0)
    information = share * (1 - share) * x.T @ x + PENALTY * np.eye(x.shape[1])
    log_odds = x[~is_hole] @ np.linalg.solve(information, is_hole @ x)
    return np.asarray(np.exp(log_odds.clip(-FARTHEST, FARTHEST)))


class _Point(NamedTuple):
    theta: Floats
    loglik: float
    scores: Floats
    information: Floats


def _draw_logit(offset: Floats, terms: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Draw the θ of a conditional logit in which each row made the first choice, whose terms are 0.

    A ridge worth about one row keeps θ finite. Its spread is the sandwich's.
    """
    flat = terms.reshape(-1, terms.shape[-1])

    def at(theta: Floats) -> _Point:
        index = offset + (flat @ theta).reshape(offset.shape)
        chances = np.exp(index - (top := index.max(axis=0)))
        chances /= (total := chances.sum(axis=0))
        means = np.einsum("kn,knp->np", chances, terms)
        spread = ((terms - means) * np.sqrt(chances * weights)[..., None]).reshape(flat.shape)
        return _Point(theta, -weights @ (top + np.log(total)), -means, spread.T @ spread)

    point = at(np.zeros(flat.shape[1]))
    ridge = point.information.diagonal() / weights.sum() + 1e-9

    def penalised(point: _Point) -> float:
        return float(point.loglik - ridge @ point.theta**2 / 2)

    def towards(point: _Point, score: Floats) -> Floats:
        return np.linalg.solve(point.information + np.diag(ridge), score)

    for _ in range(NEWTON_STEPS):
        step = towards(point, weights @ point.scores - ridge * point.theta)
        trials = (at(point.theta + step / 2**halving) for halving in range(HALVINGS))
        point = next((trial for trial in trials if penalised(trial) > penalised(point)), point)
    noise = towards(point, (weights * rng.standard_normal(len(weights))) @ point.scores)
    return np.asarray(point.theta + noise)
