"""Impute in a way that agrees with the analysis to come (Bartlett and others, 2015).

A method's draws hold only the relations of its own model. So each hole in a predictor x is drawn
again from p(x | other predictors) · p(outcome | x, other predictors), where the second factor is
the analysis itself: candidates come from the first, and one is picked by the second.
"""

import math

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.imputation.draft import Draft
from mlmissing.imputation.samplers import pick
from mlmissing.imputation.steps.compatible.columns import Columns
from mlmissing.imputation.steps.compatible.covariates import Covariates
from mlmissing.imputation.steps.compatible.design import Design
from mlmissing.imputation.steps.compatible.outcome import OutcomeModel
from mlmissing.imputation.steps.draw import Draw

CANDIDATES = 16
FORGOTTEN, MOST_ROUNDS = 0.02, 30
"""Rounds go on until about this share of the method's own bias is left."""


def agree_with_formula(draft: Draft, draw: Draw) -> None:
    """Gibbs sampling over the holes of the analysis, which starts from the method's draws."""
    if (terms := draft.data.terms) is None:
        return
    columns, rng = Columns(draft, terms, draw.identities), draw.rng
    if not columns.redrawn.any():
        return
    outcome = OutcomeModel(Design(columns, terms))
    covariates = Covariates(outcome)
    if not draw.filler.draws:
        outcome.predict_holes(covariates.for_outcome())
        return
    if causes := covariates.causes(rng):
        columns = Columns(draft, terms, draw.identities, causes)
        outcome = OutcomeModel(Design(columns, terms))
        covariates = Covariates(outcome)
    for left in reversed(range(_rounds(outcome.design))):
        if len(columns.outcome_holes):
            outcome.draw_holes(covariates.for_outcome(), rng)
        if columns.incomplete:
            outcome.draw_parameters(rng)
            covariates.purge_auxiliaries(rng)
        for c in columns.incomplete:
            _resample(columns, outcome, c, covariates.candidates(c, CANDIDATES, rng), rng)
        if left % 2 == 0:  # They take as long as the rest, and matter less.
            covariates.draw_auxiliaries(rng)


def _rounds(design: Design) -> int:
    """Each round keeps about the share of information that is missing.

    That can exceed the share of rows, as holes are seldom spread evenly, so its root is taken.
    """
    columns, data = design.columns, design.columns.data
    if not columns.incomplete:
        return 1
    holes = np.isnan(data.numbers[: data.n_fitted])
    share = max(holes[:, [*b.columns, *columns.outcome]].any(axis=1).mean() for b in design.blocks)
    return min(math.ceil(math.log(FORGOTTEN, np.sqrt(share).clip(0.1, 0.99))), MOST_ROUNDS)


def _resample(
    columns: Columns, outcome: OutcomeModel, c: int, candidates: Floats, rng: np.random.Generator
) -> None:
    rows, clusters = columns.holes[c], columns.data.clusters
    is_own = columns.data.is_own(c)
    leaders = clusters.leaders(rows) if clusters and is_own else slice(None)
    candidates = candidates[:, leaders]
    candidates[0] = columns.model[c][rows]  # Keeping the current value makes the step exact.
    picked = pick(outcome.log_likelihood(columns.following(c, candidates), rows, is_own), rng)[
        leaders
    ]
    outcome.design.update(columns.put(c, candidates[picked, np.arange(len(rows))]), rows)
