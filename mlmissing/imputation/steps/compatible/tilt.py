"""A correction to the draws of a predictor, for models that are not exactly true.

If the analysis leaves out a curve, or its errors are not normal, then draws that obey it differ
from real values, and pull the estimates away from those of the complete data. The rows that observe
the predictor show the difference. The draws' density is therefore multiplied by exp(θ′t), where t
holds the terms of the analysis's own estimating equations, and θ makes draws for those rows
reproduce the t that they really have. If the models are true, θ is zero but for chance.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.imputation.steps.compatible.choices import Choices, draw_choice_model
from mlmissing.imputation.steps.compatible.covariates import Covariates, Prior
from mlmissing.imputation.steps.compatible.outcome import IMPOSSIBLE, OutcomeModel

CHOICES = 8
"""An observed value is one of so many choices. With too few, the tilt misses rows in the tails."""
ROWS_PER_TERM = 4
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
    weights *= weights.sum() / (weights @ weights)

    def factors(moved: Mapping[int, Floats], rows: Ints) -> Floats:
        """Each term of t is a variable of the design, alone or times a model's score."""
        scores = [model.scores(moved, rows) for model in models]
        return np.concatenate([np.ones_like(scores[0][..., :1]), *scores], axis=-1)

    choices = prior(rows, CHOICES)
    choices[0] = columns.model[c][rows]
    moved = columns.following(c, choices, rows)
    x, scores = design.times(np.eye(design.x.shape[1]), moved, rows), factors(moved, rows)
    # A wild candidate's score could outgrow its log-likelihood, and turn the worst into the best.
    ends = scores[0].min(axis=0), scores[0].max(axis=0)
    scores = scores.clip(*ends)
    varies = np.ones((x.shape[-1], scores.shape[-1]), np.bool_)
    varies[:, 0] = ~design.free_of(moved)
    if weights.sum() < ROWS_PER_TERM * varies.sum():
        return None
    offset = np.sum([model.log_likelihood(moved, rows, False) for model in models], axis=0)
    weights *= offset[0] > IMPOSSIBLE
    theta = np.zeros(varies.shape)
    theta[varies] = draw_choice_model(Choices(offset, x, scores, np.argwhere(varies), weights), rng)

    def tilt(moved: Mapping[int, Floats], rows: Ints) -> Floats:
        bounded = factors(moved, rows).clip(*ends)
        each = np.einsum("...e,...e->...", design.times(theta, moved, rows), bounded)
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
