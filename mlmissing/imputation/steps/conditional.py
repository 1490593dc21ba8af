"""A column's mean given other things, from a regression that keeps the rows' clusters."""

import numpy as np

from mlmissing.arrays import Floats, Ints
from mlmissing.imputation.draft import Draft
from mlmissing.imputation.posterior import Regression


def conditional(
    draft: Draft,
    c: int,
    predictors: Floats,
    rows: Ints,
    rng: np.random.Generator,
    target: Floats | None = None,
) -> tuple[Floats, float]:
    """Every row's index for column c, and the residual SD, in model units and from one draw.

    The regression is fitted to `rows`, and its outcome is `target`, or else the column's own
    standardised variables. With clusters it also has the predictors' means and a random
    intercept; or for a cluster's own column, the means alone and one row for each cluster.
    """
    data, variables = draft.data, draft.data.coding.variables(c)
    target = draft.completed[:, variables] if target is None else target
    if clusters := data.clusters:
        means, rows = clusters.means(predictors)[clusters.of_row], data.once(c, rows)
        varies = np.abs(predictors - means).max(axis=0) > 1e-9
        means = np.where(
            np.ptp(means, axis=0) > 1e-9, means, 0
        )  # Or rounding would be a predictor.
        predictors = means if data.is_own(c) else np.hstack([predictors[:, varies], means])
    model = Regression(predictors[rows], target[rows], rng)
    index, sd = model.predict(predictors), model.sd
    if clusters and not data.is_own(c):
        rows = np.append(rows, np.flatnonzero(clusters.of_row >= clusters.n_fitted))
        effects, sd = clusters.draw_effects((target - index)[rows], rows, rng)
        index += effects[clusters.of_row]
    return draft.in_model_units(c, index), float(sd[0] * data.scale[variables.start])
