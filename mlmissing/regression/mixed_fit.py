"""A linear mixed model fitted to one table, with its variances in the user's units."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, compress

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.data.design import DesignError
from mlmissing.errors import ModelError, counted, listing, located
from mlmissing.notes import remedy
from mlmissing.regression.basis import Basis, dependent_columns
from mlmissing.regression.design_matrix import DesignMatrix
from mlmissing.regression.formula import RandomEffects
from mlmissing.regression.likelihoods.base import Point
from mlmissing.regression.likelihoods.mixed import Mixed


def fit_mixed(
    random: RandomEffects,
    labels: list[str],
    x: Floats,
    matrix: DesignMatrix,
    where: str,
    near: Floats | None,
    reml: bool,
) -> tuple[Point, Callable[[], Floats], Floats]:
    """The maximum, its rows' scores, and the rescaled effects' covariance over the residual's."""
    likelihood = Mixed(matrix.response)
    # Centring would change which effects are uncorrelated.
    basis = Basis.of(matrix.random, random.has_intercept and random.correlated)
    with located(f"In {where}: "):
        _check(random, labels, basis, matrix, likelihood)
        if (spanned := likelihood.spanned(x, basis.columns)).any():
            raise ModelError(
                f"The fixed effects already give each group of {random.group!r} its own "
                f"{listing(compress(labels, spanned))}. Make that fixed or random, but not both."
            )
        peak, relative, scores = likelihood.estimate(
            x, basis.columns, near, correlated=random.correlated, reml=reml
        )
    cov = basis.transform @ relative @ basis.transform.T * peak.dispersion
    measures = {f"var({label})": cov[at, at] for at, label in enumerate(labels)}
    for a, b in combinations(range(len(labels) * random.correlated), 2):
        measures[f"cov({labels[a]}, {labels[b]})"] = cov[a, b]
    measures["residual_variance"] = peak.dispersion
    if not random.terms:
        measures["icc"] = cov[0, 0] / (cov[0, 0] + peak.dispersion)
    return replace(peak, measures=measures), lambda: scores, relative


def _check(
    random: RandomEffects, labels: list[str], basis: Basis, matrix: DesignMatrix, model: Mixed
) -> None:
    design, name = matrix.design, repr(random.group)
    n_groups, rows = model.members.shape
    if design.weights is not None:
        raise DesignError(
            "A mixed model cannot take sampling weights, since it would need them for each level."
            + remedy("Leave out the random effects and use {cluster}.", cluster=random.group)
            + remedy("Or do without the weights: {weights}.", weights=False)
        )
    if design.clusters is not None:
        pairs = np.unique(np.column_stack([model.groups, design.clusters]), axis=0)
        if len(pairs) > n_groups:
            raise DesignError(
                f"A mixed model's errors need each group of {name} to lie within one cluster."
                + remedy("Use {cluster}.", cluster=random.group)
            )
    if not len(labels) < n_groups < rows / len(labels):
        raise ModelError(
            f"{counted(rows, 'row')} in {counted(n_groups, 'group')} of {name} cannot give the "
            f"variances of {counted(len(labels), 'random effect')}. That takes more groups than "
            "effects, and on average more rows in a group too."
        )
    if (dependent := dependent_columns(basis.columns)).any():
        raise ModelError(
            f"The random effects {listing(compress(labels, dependent))} are constant or collinear."
        )
