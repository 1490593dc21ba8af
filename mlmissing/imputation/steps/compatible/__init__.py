"""Impute in a way that agrees with the analysis to come (Bartlett and others, 2015).

A method's draws hold only the relations of its own model. So each hole in a predictor x is drawn
again from p(x | other predictors) · p(outcome | x, other predictors), where the second factor is
the analysis itself: candidates come from the first, and one is picked by the second. In a
structural model the second factor is a product, over the outcome and the mediators that follow x.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mlmissing.arrays import Floats, Ints
from mlmissing.errors import ConvergenceError
from mlmissing.imputation.draft import Draft
from mlmissing.imputation.samplers import pick
from mlmissing.imputation.steps.compatible.columns import Columns
from mlmissing.imputation.steps.compatible.covariates import Covariates, Prior
from mlmissing.imputation.steps.compatible.design import Design
from mlmissing.imputation.steps.compatible.outcome import OutcomeModel
from mlmissing.imputation.steps.compatible.tilt import Tilt, draw_tilt
from mlmissing.imputation.steps.draw import Draw
from mlmissing.imputation.terms import FormulaTerms
from mlmissing.regression.families import Family

_SAFE_LINKS = dict.fromkeys(["negative_binomial", "gamma", "inverse_gaussian"], "log")
_SAFE_LINKS["binomial"] = "logit"
TRIAL, CANDIDATES, MOST_CANDIDATES = 6, 10, 200
FEW_SUITED = 2.0
"""A hole is hard if the trial candidates' weights add up to less than this times the largest."""
EFFORT = 40
"""The hard holes share at most this many candidates for each hole of their column."""
FORGOTTEN, MOST_ROUNDS = 0.02, 30
"""Rounds go on until about this share of the method's own bias is left."""
TILTED = 2
"""So many of the last rounds allow for the misfit of the models."""


def agree_with_formula(draft: Draft, draw: Draw) -> None:
    """A link that allows impossible means can have no maximum. A safe one then stands in."""
    if (terms := draft.data.terms) is None:
        return
    name, families = terms.family.name, [terms.family]
    if name in _SAFE_LINKS and terms.family.link != _SAFE_LINKS[name]:
        families.append(Family(name, _SAFE_LINKS[name]))
    for family in families:
        with suppress(ConvergenceError, np.linalg.LinAlgError):
            _sample(draft, replace(terms, family=family), draw)
            return
    raise ConvergenceError(
        f"The imputation cannot be made to agree with {terms.formula.text!r}, as that model did "
        "not converge. Is the family right for the outcome, and are there enough rows?"
    )


def _sample(draft: Draft, terms: FormulaTerms, draw: Draw) -> None:
    """Gibbs sampling over the holes of the analysis, which starts from the method's draws."""
    columns, rng = Columns(draft, terms, draw.identities), draw.rng
    if not columns.redrawn.any():
        return
    models, covariates = _models(columns, terms)
    if not draw.filler.draws:
        covariates.outcome.predict_holes(covariates.for_outcome())
        return
    if causes := {a for model in models for a in covariates.causes(model, rng)}:
        columns = Columns(draft, terms, draw.identities, causes)
        models, covariates = _models(columns, terms)
    *mediators, outcome = models
    given = {c: [model for model in models if c not in model.later] for c in columns.incomplete}
    for left in reversed(range(_rounds(outcome.design))):
        if len(columns.outcome_holes):
            outcome.draw_holes(covariates.for_outcome(), rng)
        if columns.incomplete:
            for model in mediators:
                model.read_outcome()
            for model in models:
                model.draw_parameters(rng)
            covariates.purge_auxiliaries(rng)
        # A mediator is drawn after its own predictors, whose likelihood it would outdate.
        for c in sorted(given, key=lambda c: -len(given[c])):
            prior = covariates.prior(c, given[c][0].later, rng)
            tilt = draw_tilt(given[c], c, prior, covariates, rng) if left < TILTED else None
            _resample(given[c], c, prior, tilt, rng)
        if left % 2 == 0:  # They take as long as the rest, and matter less.
            covariates.draw_auxiliaries(rng)


def _models(columns: Columns, terms: FormulaTerms) -> tuple[list[OutcomeModel], Covariates]:
    """The regressions in their causal order, which ends with the outcome's."""
    design = Design(columns, terms)
    models = [OutcomeModel(design, own, later) for own, later in terms.for_mediators()]
    outcome = OutcomeModel(design, terms)
    return [*models, outcome], Covariates(outcome)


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
    models: Sequence[OutcomeModel],
    c: int,
    prior: Prior,
    tilt: Tilt | None,
    rng: np.random.Generator,
) -> None:
    """Holes whose outcome few candidates suit, as in the tails of a curve, get many more.

    Those are found on a trial set, since a choice that rested on the real one would bias it.
    """
    design, columns = models[0].design, models[0].columns
    clusters = columns.data.clusters if columns.data.is_own(c) else None
    holes, values = columns.holes[c], columns.model[c][columns.holes[c]]

    def weighed(places: Ints, count: int) -> tuple[Floats, Floats, Ints | slice]:
        rows, candidates = holes[places], prior(holes[places], count)
        leaders = clusters.leaders(rows) if clusters else slice(None)
        candidates = candidates[:, leaders]
        if count > TRIAL:  # Keeping the current value among them makes the step exact.
            candidates[0] = values[places]
        moved = columns.following(c, candidates, rows)
        each = [model.log_likelihood(moved, rows, bool(clusters)) for model in models]
        return candidates, np.sum(each, axis=0) + (tilt(moved, rows) if tilt else 0), leaders

    is_hard = np.zeros(len(holes), np.bool_)
    if design.terms.products or columns.followers:  # Or the method's draws start near.
        log_weights = weighed(np.arange(len(holes)), TRIAL)[1]
        is_hard = np.exp(log_weights - log_weights.max(axis=0)).sum(axis=0) < FEW_SUITED
    many = int(np.clip(EFFORT * len(holes) / max(is_hard.sum(), 1), CANDIDATES, MOST_CANDIDATES))
    for chosen, count in ((~is_hard, CANDIDATES), (is_hard, many)):
        if len(places := np.flatnonzero(chosen)):
            candidates, log_weights, leaders = weighed(places, count)
            values[places] = candidates[pick(log_weights, rng)[leaders], np.arange(len(places))]
    design.update(columns.put(c, values), holes)
