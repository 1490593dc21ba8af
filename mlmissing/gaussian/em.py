"""The unrestricted maximum-likelihood mean and covariance, by EM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from mlmissing.arrays import Bools, Floats
from mlmissing.compiled import kernel, short_loops
from mlmissing.data.dataset import Data, Dataset
from mlmissing.data.summaries import Summaries
from mlmissing.errors import CollinearError, ConvergenceError, SingularError, counted, listing
from mlmissing.gaussian.acceleration import Convergence, Step, fixed_point
from mlmissing.gaussian.conditional import expect
from mlmissing.gaussian.layout import Passes, Rows
from mlmissing.gaussian.normal import Normal, cholesky, normal
from mlmissing.gaussian.unlinked import unlink
from mlmissing.notes import remedy

TOLERANCE = 1e-7
MOST_ITERATIONS = 5000
MOST_REFIT_ITERATIONS = 300
SINGULAR_INFLATION = 1e10
"""A column that the others explain to one part in this many counts as determined by them."""
SUSPECT_INFLATION = 1e4
SPARE_ROWS = 2
"""A relation among k columns needs more than k and this many rows to be believed."""


@dataclass(frozen=True)
class Saturated:
    """A converged fit, on the standardised scale.

    Attributes
    ----------
    normal, loglik
        The estimated distribution, and the data's log-likelihood there, without any prior.
    ridge, convergence
        The prior that was used, and how the iterations ended.
    """

    normal: Normal
    loglik: float
    ridge: float
    convergence: Convergence

    @property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of every variable."""
        return self.normal[:2]


@dataclass(frozen=True)
class LastState:
    """Where a failed fit stopped, on the standardised scale."""

    mean: Floats
    cov: Floats
    convergence: Convergence


def passes_over(data: Data) -> Passes:
    """Data of any kind, laid out for the engine. Rows count as often as their weights say."""
    return cast(Passes, data.lay_out(Rows))


def rows_of(data: Dataset | Summaries, weights: Floats | None = None) -> Rows:
    """The collapsed `Rows` of data in memory. Any `weights` take the place of the rows' own."""
    if weights is None:
        return cast(Rows, data.lay_out(Rows))
    return Rows.collapsed(data.in_memory("Weighting").values, data.patterns, weights)


def fit_saturated(
    data: Data,
    rows: Passes | None = None,
    *,
    ridge: float = 0.0,
    start: Normal | None = None,
    tol: float = TOLERANCE,
    max_iter: int | None = None,
) -> Saturated:
    """The maximum-likelihood mean and covariance, by EM. Unlinked pairs get no partial correlation.

    Parameters
    ----------
    data : Data
        What to fit.
    rows : Rows, optional
        Other rows with the same variables to fit in its place, such as a bootstrap sample.
    ridge : float
        A number of prior observations, with the observed variances and no correlation.
    start : Normal, optional
        Where to begin. The default is near the pairwise correlations.
    tol, max_iter
        The standardised distance from the maximum at which to stop, and the most iterations. By
        default those are 5,000, but a wide fit that comes nowhere near a maximum stops sooner.

    Returns
    -------
    Saturated
        A fit that does not converge raises `ConvergenceError` instead.

    Examples
    --------
    >>> import mlmissing as mm
    >>> data = mm.estimate(mm.example("airquality")).data
    >>> fit_saturated(data).normal.cov.shape
    (6, 6)
    """
    rows = rows or passes_over(data)
    p, unlinked = rows.n_columns, data.unlinked if data.gaps else None
    reached: tuple[Normal, float]

    def update(point: Floats) -> Step | None:
        nonlocal reached
        current = regular_normal(point, p)
        if current is None or (not ridge and _clings_to_few_rows(current, rows)):
            return None
        loglik, scatter = rows.total(partial(expect, normal=current))
        reached = current, loglik
        return maximise(current, loglik, scatter, rows.nobs, ridge, unlinked)

    first = np.append(start.cov, start.mean) if start else _pairwise_start(rows)
    patience = None if max_iter else max(200, 10**8 // p**3)
    point, convergence = fixed_point(update, first, tol, max_iter or MOST_ITERATIONS, patience)
    if not convergence.converged:
        raise failure(point, convergence, rows, data.names, ridge)
    return Saturated(*reached, ridge, convergence)


def refit(
    data: Dataset,
    fit: Saturated,
    weights: Floats | None = None,
    *,
    tol: float,
    values: Floats | None = None,
) -> Normal:
    """Fit again, from `fit` and with its ridge, to reweighted rows or to other `values`.

    Those `values` have the holes of `data`. Without a ridge a slow refit is usually drifting
    towards a singular matrix, so it is given up early.
    """
    rows = Rows.collapsed(data.values if values is None else values, data.patterns, weights)
    limit = MOST_ITERATIONS if fit.ridge else MOST_REFIT_ITERATIONS
    start = fit.normal
    return fit_saturated(data, rows, ridge=fit.ridge, start=start, tol=tol, max_iter=limit).normal


def regular_normal(point: Floats, p: int) -> Normal | None:
    """The distribution at a point [Σ, μ, ...] of an EM run; None if it is all but singular."""
    found = normal(point[p * p : p * p + p], point[: p * p].reshape(p, p))
    return found if found and found.inflation < SINGULAR_INFLATION else None


def maximise(
    current: Normal,
    loglik: float,
    scatter: Floats,
    nobs: float,
    ridge: float,
    unlinked: Bools | None,
) -> Step:
    """The M step, from the `loglik` and expected `scatter` of `nobs` rows at `current`.

    The rows may be weighted. `ridge` is the prior, and any `unlinked` pairs are given no partial
    correlation.
    """
    p = len(current.mean)
    image, residual = np.empty((p + 1, p)), np.empty((p + 1, p))
    _update_moments(current.mean, scatter, nobs, float(ridge), image)
    if unlinked is not None:
        # It is enough to settle each pair from one side, and quickest from the one with more pairs.
        order = unlinked.sum(axis=0) * p + np.arange(p)
        unlink(image[:p], unlinked & (order[:, None] > order))
    _whiten_move(current, image, residual)
    if ridge:
        loglik -= ridge / 2 * (current.logdet + np.trace(current.precision))
    return Step(loglik, image.ravel(), residual.ravel(), 2e-15 * p * current.inflation)


def failure(
    point: Floats, convergence: Convergence, rows: Passes, names: Sequence[Any], ridge: float = 0.0
) -> ConvergenceError:
    """The error that says why EM on `rows` of the variables `names` stopped at `point`."""
    p = len(names)
    state = LastState(point[p * p : p * p + p], point[: p * p].reshape(p, p), convergence)
    return no_maximum(state, rows, dependent_columns(state.cov), names, ridge)


def no_maximum(
    state: LastState, rows: Passes, involved: list[int], names: Sequence[Any], ridge: float = 0.0
) -> ConvergenceError:
    """`failure`, given the variables that are nearest to being linearly related."""
    convergence = state.convergence
    enough = int(max(1, rows.nobs / 1000, len(names) ** 2 / 2000, 10 * ridge))
    words = (
        "Use a stronger prior, such as {ridge}." if ridge else "Add a weak prior, such as {ridge}."
    )
    weak_prior = remedy(words, ridge=enough)
    advice = weak_prior + remedy("Leaving columns out with {exclude} may also help.")
    if convergence.outcome == "out of iterations":
        problem = f"EM did not converge in {counted(convergence.iterations, 'iteration')}."
        patience = remedy("Raise {max_iter}, unless the data say too little about some relation.")
        return ConvergenceError(problem + patience + advice, state)
    together, named = rows.observing(involved), listing(names[j] for j in involved)
    kind = CollinearError if together > len(involved) + SPARE_ROWS else SingularError
    if len(involved) == 1:
        return kind(
            f"The variance of {named} collapses: too many rows share one value." + advice, state
        )
    if kind is CollinearError:
        return kind(
            f"The columns {named} are exactly related: one is a copy, a total or another linear "
            "function of the rest, so their covariance matrix is singular."
            + remedy("Leave one out with {exclude}.")
            + weak_prior,
            state,
        )
    return SingularError(
        f"The likelihood has no maximum: the covariance matrix of {named} collapses, as only "
        f"{counted(round(together), 'row')} of {round(rows.nobs):,} observe them all." + advice,
        state,
    )


def dependent_columns(cov: Floats) -> list[int]:
    """A smallest set of columns that are linearly related, in a nearly singular matrix."""
    spread = np.sqrt(np.diag(cov).clip(0))
    if not spread.min() > 1e-8:
        return [int(np.argmin(np.nan_to_num(spread)))]
    corr, lower = cov / np.outer(spread, spread), np.empty_like(cov)
    cholesky(corr, lower)
    unexplained = np.diag(lower)
    last = int(np.argmax(unexplained <= max(1e-4, unexplained.min())))
    inverse = np.linalg.inv(corr[:last, :last])
    # How much more would be unexplained without each of the earlier columns.
    contributions = np.abs(inverse @ corr[:last, last]) / np.sqrt(np.diag(inverse))
    return [*np.flatnonzero(contributions > max(3 * unexplained[last], 1e-6)).tolist(), last]


def _clings_to_few_rows(found: Normal, rows: Passes) -> bool:
    """Whether Σ is nearly singular only by accident of the few rows that observe some columns."""
    return found.inflation >= SUSPECT_INFLATION and is_thin(dependent_columns(found.cov), rows)


def is_thin(variables: list[int], rows: Passes) -> bool:
    """Whether holes leave these variables so few rows that they are bound to seem related."""
    return rows.observing(variables) < min(len(variables) + SPARE_ROWS + 1, rows.nobs)


def _pairwise_start(rows: Passes) -> Floats:
    """Available-case correlations, from sums that the pass needs anyway, if they are usable."""
    p = rows.n_columns
    start = np.zeros((p + 1, p))
    _correlate(rows.start_products, start)
    found = regular_normal(start.ravel(), p)
    return (start if found and found.inflation < 100 else np.eye(p + 1, p)).ravel()


@kernel
def _correlate(products: Floats, out: Floats) -> None:
    short_loops()
    # A standardised column's sum of squares counts its rows. Holes are taken to be independent.
    p = out.shape[1]
    for i in range(p):
        for j in range(i):
            together = products[i, i] * products[j, j] / products[p, p]
            out[i, j] = out[j, i] = products[i, j] / together
        out[i, i] = 1.0


@kernel
def _update_moments(mean: Floats, scatter: Floats, nobs: float, ridge: float, out: Floats) -> None:
    short_loops()
    p = len(mean)
    for i in range(p):
        shift = scatter[p, i] / scatter[p, p]
        out[p, i] = mean[i] + shift
        for j in range(i + 1):
            centred = scatter[i, j] - shift * scatter[p, j]
            out[i, j] = out[j, i] = (centred + ridge * (i == j)) / (nobs + ridge)


@kernel
def _whiten_move(current: Normal, image: Floats, out: Floats) -> None:
    """W ΔΣ W′ and W Δμ."""
    short_loops()
    p = len(current.mean)
    transposed = np.zeros((p, p))
    for i in range(p):
        whitened = 0.0
        for j in range(p):
            transposed[j, i], out[i, j] = current.whitener[i, j], image[i, j] - current.cov[i, j]
            whitened += current.whitener[i, j] * (image[p, j] - current.mean[j])
        out[p, i] = whitened
    # Every product in the engine is A′B into a given array, so that only one needs compiling.
    half = np.dot(out[:p].T, transposed, np.empty((p, p)))
    whole = np.dot(half.T, transposed, np.empty((p, p)))
    for i in range(p):
        for j in range(p):
            out[i, j] = whole[i, j]
