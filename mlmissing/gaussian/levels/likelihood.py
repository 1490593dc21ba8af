"""The two-level log-likelihood and its gradient.

With K = Σ_W⁻¹, the pass gives each row's completed residual r and conditional covariance C. A
cluster's rows then say as much about b as one observation t = A⁻¹K Σr with error covariance
D = A⁻¹, where A = K (nΣ_W − ΣC) K. Its own variables are further entries of t that have no error.
So t ~ N(0, Σ_B + D) in the variables that the cluster observes. Σ_B itself is never inverted: it
may be singular, or have the negative variance of an improper solution.
"""

from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Floats, Ints
from mlmissing.compiled import kernel
from mlmissing.gaussian.conditional import LOG_2PI
from mlmissing.gaussian.layout import Runs
from mlmissing.gaussian.levels.layout import Batch, ClusteredRows, Completed, Totals
from mlmissing.gaussian.levels.stacks import solve_each, transform_each
from mlmissing.gaussian.normal import Normal, normal


class TwoLevel(NamedTuple):
    """μ, Σ_W and Σ_B over all the variables, with zeros where a level does not have one."""

    mean: Floats
    within: Floats
    between: Floats

    def of_errors(self, varying: Ints) -> Normal | None:
        """The distribution of e in the `varying` variables; None if it is singular."""
        return normal(np.zeros(len(varying)), self.within[np.ix_(varying, varying)])


class Slopes(NamedTuple):
    """d loglik = mean′dμ + tr(within dΣ_W) + tr(between dΣ_B)."""

    loglik: float
    mean: Floats
    within: Floats
    between: Floats
    mean_information: Floats


class Effects(NamedTuple):
    """What the data of a batch say about each cluster's b, and about each row's e."""

    totals: Totals
    error_cov: Floats
    """D."""
    precision: Floats
    """H = (Σ_B + D)⁻¹."""
    pull: Floats
    """a = Ht, the cluster's score for μ. Given the data, b is N(Σ_B a, Σ_B − Σ_B H Σ_B)."""
    logdets: Floats
    """log det A + log det (Σ_B + D)."""
    means: Floats
    """μ + Σ_B a, in the variables that vary within clusters."""
    completed: Completed
    """The rows at their expected values."""


def effects_in(batch: Batch, at: TwoLevel, errors: Normal) -> Effects:
    """`errors` is `at.of_errors`."""
    varying, totals = batch.varying, batch.sweep(errors)
    widened = np.zeros((len(varying), len(at.mean)))
    widened[:, varying] = errors.precision
    # The pass took μ to be zero, so its solution is t + μ.
    centres, error_cov, logdets = solve_each(
        transform_each(totals.spread, widened),
        batch.seen & ~batch.known,
        totals.residuals @ widened,
    )
    centres += batch.own_values - at.mean
    pull, precision, more = solve_each(error_cov + at.between, batch.seen, centres)
    means = (at.mean + pull @ at.between)[:, varying]
    completed = batch.complete(totals, means)
    return Effects(totals, error_cov, precision, pull, logdets + more, means, completed)


def evaluate(rows: ClusteredRows, at: TwoLevel) -> Slopes | None:
    """None where some cluster's covariance matrix is not positive definite."""
    if (errors := at.of_errors(rows.varying)) is None:
        return None
    slopes = Slopes(*rows.total(lambda number: _evaluate(rows.batches[number], at, errors)))
    return slopes if np.isfinite(slopes.loglik) else None


@np.errstate(invalid="ignore", over="ignore")
def _evaluate(batch: Batch, at: TwoLevel, errors: Normal) -> Slopes:
    totals, _, precision, pull, logdets, means, completed = effects_in(batch, at, errors)
    (_, holes, _, spread), runs, weights = totals, batch.rows.runs, batch.weights
    p, r, inverse = len(at.mean), len(errors.mean), np.ascontiguousarray(errors.precision)
    run_weights = np.add.reduceat(weights[batch.of_row], runs.first_row[:-1])
    half = (means.T * weights) @ (completed.totals - batch.sizes[:, None] / 2 * means)
    scatter = completed.products - half - half.T
    pulls = (pull.T * weights) @ pull
    deviance = (
        run_weights @ (errors.logdet + holes.logdets + (r - runs.n_holes) * LOG_2PI)
        + weights @ (logdets + batch.known.sum(axis=1) * LOG_2PI)
        + np.vdot(inverse, scatter)
        + np.vdot(at.between, pulls)
    )
    # The doubt about b, with covariance V, adds (I − CK)V(I − KC) to a row's expected ee′.
    reach = at.between[:, batch.varying] @ inverse
    doubt = inverse @ reach[batch.varying] - transform_each(precision, reach)  # KVK
    doubt *= weights[:, None, None]
    scatter -= np.tensordot(weights, spread, 1)
    _add_doubt_in_holes(runs, batch.of_row, holes.covariances, doubt, scatter)
    cross = inverse @ (spread.reshape(-1, r).T @ doubt.reshape(-1, r))
    within = np.zeros((p, p))
    within[np.ix_(batch.varying, batch.varying)] = (
        inverse @ scatter @ inverse - np.tensordot(batch.sizes, doubt, 1) + 2 * cross
    )
    information = np.tensordot(weights, precision, 1)
    within, between = (within + within.T) / 4, (pulls - information) / 2
    return Slopes(-deviance / 2, weights @ pull, within, between, information)


@kernel
def _add_doubt_in_holes(
    runs: Runs, of_row: Ints, covariances: Floats, doubt: Floats, out: Floats
) -> None:
    """Add C (KVK) C for every row. The rows of a run share their C, so KVK is summed first."""
    r, listed = len(out), 0
    cov, summed, half = np.zeros((r, r)), np.zeros((r, r)), np.zeros((r, r))
    for run in range(len(runs.n_holes)):
        k, holes = runs.n_holes[run], runs.columns[run]
        for a in range(k):
            for b in range(a + 1):
                entry = 0.0
                for row in range(runs.first_row[run], runs.first_row[run + 1]):
                    entry += doubt[np.uint64(of_row[np.uint64(row)]), holes[a], holes[b]]
                summed[a, b] = summed[b, a] = entry
                cov[a, b] = cov[b, a] = covariances[listed]
                listed += 1
        for a in range(k):
            for b in range(k):
                entry = 0.0
                for t in range(k):
                    entry += cov[a, t] * summed[b, t]
                half[a, b] = entry
            for b in range(k):
                entry = 0.0
                for t in range(k):
                    entry += half[a, t] * cov[b, t]
                out[holes[a], holes[b]] += entry
