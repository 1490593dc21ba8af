"""Impute censored values from a regression that is fitted to them too.

A method that takes them for ordinary holes fits the observed values alone, which are a selected
sample. Gibbs steps on the completed column correct that, as a Tobit model would.
"""

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.imputation.draft import Draft
from mlmissing.imputation.posterior import other_variables
from mlmissing.imputation.samplers import NormalErrors, Sampler, calibrate
from mlmissing.imputation.steps.conditional import conditional
from mlmissing.imputation.steps.draw import Draw

ROUNDS, DRAWS_PER_ROUND = 4, 4


def draw_censored_values(draft: Draft, draw: Draw) -> None:
    """The other columns' holes are drawn again too, since they were filled from the biased fit."""
    data = draft.data
    incomplete = [c for c, rows in enumerate(data.missing) if data.ranges and len(rows)]
    if not (censored := [c for c in incomplete if data.censored(c).any()]):
        return
    others = [c for c in incomplete if c not in censored and draw.filler.draws]
    kept: list[list[Floats]] = []
    # A mean of draws needs more of them, and clusters' intercepts settle more slowly than slopes.
    for _ in range(ROUNDS if draw.filler.draws and not data.clusters else 4 * ROUNDS):
        for c in [*others, *censored * DRAWS_PER_ROUND] if kept else censored * DRAWS_PER_ROUND:
            _draw_column(draft, c, draw.rng)
        kept.append([draft.cells[c] for c in censored])
    if not draw.filler.draws:  # A best prediction is the mean of the draws.
        for c, draws in zip(censored, zip(*kept[2:], strict=True), strict=True):
            draft.put(c, draft.possible(c, np.mean(draws, axis=0)))


def _draw_column(draft: Draft, c: int, rng: np.random.Generator) -> None:
    data, treatment = draft.data, draft.data.treatments[c]
    (rows, known), holes = data.known(c), data.missing[c]
    is_fitted = holes < data.n_fitted
    fitted = np.append(rows, holes[data.censored(c) & is_fitted])
    index, sd = conditional(draft, c, other_variables(draft, c), fitted, rng)
    sampler: Sampler = NormalErrors(treatment, sd)
    if treatment.is_redrawn:
        sampler = calibrate(
            treatment, index[rows], known, index[data.once(c, holes[is_fitted])], rng
        )
    draft.put(c, data.shared(c, sampler.draw(index[holes], data.limits(c), rng)))
