"""The unrestricted mean and the covariances within and between clusters, by EM.

Plain EM, which takes b as the missing data, all but stops as Σ_B nears a singular matrix, and in
real data it usually does. So the missing data for Σ_B are b plus the least error D that any
cluster's mean has. Their covariance T = Σ_B + D is regular, and the M step for T ≥ D is exact: it
can reach a singular Σ_B, and leave one.
"""

from dataclasses import dataclass

import numpy as np

from mlmissing.arrays import Bools, Floats
from mlmissing.gaussian.acceleration import Convergence, Step, fixed_point
from mlmissing.gaussian.conditional import HOLE_SIDE_INFLATION
from mlmissing.gaussian.em import SINGULAR_INFLATION
from mlmissing.gaussian.levels.layout import ClusteredRows
from mlmissing.gaussian.levels.likelihood import Slopes, TwoLevel, evaluate
from mlmissing.gaussian.normal import normal


@dataclass(frozen=True)
class TwoLevelFit:
    """Where EM ended, on the standardised scale. It is an estimate only if it converged."""

    moments: TwoLevel
    slopes: Slopes
    convergence: Convergence

    @property
    def loglik(self) -> float:
        return self.slopes.loglik


def fit_two_levels(
    rows: ClusteredRows, has_effect: Bools, start: TwoLevel | None, tol: float, max_iter: int
) -> TwoLevelFit:
    """Maximise over every Σ_B that is a covariance matrix of the variables that `has_effect`."""
    p, (n_rows, n_clusters), largest = len(has_effect), rows.counts, rows.sizes.max()
    lower, upper = np.ix_(rows.varying, rows.varying), np.ix_(has_effect, has_effect)
    split = has_effect[rows.varying]
    both = np.ix_(*[~rows.is_own[has_effect]] * 2)
    reached: tuple[TwoLevel, Slopes]

    def update(point: Floats) -> Step | None:
        nonlocal reached
        given = _unpacked(point, p)
        errors = given.of_errors(rows.varying)
        if errors is None or errors.inflation > HOLE_SIDE_INFLATION:
            return None
        least = np.zeros((np.count_nonzero(has_effect),) * 2)
        least[both] = np.linalg.inv(errors.precision[np.ix_(split, split)]) / largest
        at = given._replace(between=np.zeros((p, p)))
        at.between[upper] = _excess(given.between[upper] + least, least)
        means = normal(at.mean, at.between + at.within / largest)
        if not means or means.inflation > SINGULAR_INFLATION or not (slopes := evaluate(rows, at)):
            return None
        reached, total = (at, slopes), at.between[upper] + least
        image = TwoLevel(
            at.mean + np.linalg.solve(slopes.mean_information, slopes.mean),
            at.within + 2 / n_rows * at.within @ slopes.within @ at.within,
            np.zeros((p, p)),
        )
        total = total + 2 / n_clusters * total @ slopes.between[upper] @ total
        image.between[upper] = _excess(total, least)
        moves = (
            means.whitener @ (image.mean - given.mean),
            errors.whitener @ (image.within - given.within)[lower] @ errors.whitener.T,
            means.whitener @ (image.between - given.between) @ means.whitener.T,
        )
        residual = np.zeros(len(point))
        residual[: p + p * p + len(split) ** 2] = np.concatenate([move.ravel() for move in moves])
        rounding = 1e-15 * p * max(errors.inflation**2, means.inflation)
        return Step(slopes.loglik, np.vstack(image).ravel(), residual, rounding)

    share = np.where(rows.is_own, 1.0, 0.2 * has_effect)
    start = start or TwoLevel(np.zeros(p), np.diag(1 - share), np.diag(share))
    point, convergence = fixed_point(update, np.vstack(start).ravel(), tol, max_iter)
    at, slopes = reached
    return TwoLevelFit(at if convergence.converged else _unpacked(point, p), slopes, convergence)


def _unpacked(point: Floats, p: int) -> TwoLevel:
    within, between = point[p:].reshape(2, p, p)
    return TwoLevel(point[:p], (within + within.T) / 2, (between + between.T) / 2)


def _excess(total: Floats, least: Floats) -> Floats:
    """The likeliest Σ_B, if Σ_B + `least` is estimated by `total` (Amemiya, 1985).

    Both matrices are made diagonal at once, and the differences below zero are dropped.
    """
    roots, vectors = np.linalg.eigh(total + least)
    spread = np.sqrt(roots.clip(1e-14))
    shares, axes = np.linalg.eigh((vectors / spread).T @ least @ (vectors / spread))
    factor: Floats = (vectors * spread) @ axes * np.sqrt((1 - 2 * shares).clip(0))
    return factor @ factor.T
