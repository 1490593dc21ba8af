"""Means and covariances when some variables are exact linear functions of others.

The covariance matrix is then singular, so EM estimates the moments of a basis. No observed cell is
wasted: each row is read in whichever basis it observes most of, so that a total still informs the
fit when some of its items are missing.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from mlmissing.arrays import Bools, Floats
from mlmissing.data.dataset import Data
from mlmissing.errors import CollinearError, ConvergenceError, LimitError
from mlmissing.gaussian.acceleration import Convergence, Step, fixed_point
from mlmissing.gaussian.conditional import Expectation, expect
from mlmissing.gaussian.em import (
    SINGULAR_INFLATION,
    SUSPECT_INFLATION,
    TOLERANCE,
    LastState,
    Saturated,
    dependent_columns,
    fit_saturated,
    is_thin,
    maximise,
    no_maximum,
    passes_over,
    regular_normal,
)
from mlmissing.gaussian.information import congruence, information, scores
from mlmissing.gaussian.layout import Passes, Rows
from mlmissing.gaussian.normal import Normal, normal
from mlmissing.gaussian.relations import EXACT, Basis, Relations, find_relations, related_holes
from mlmissing.notes import remedy

LOOSENING = 1e-3
"""Added to the variances when EM starts again, to move it clear of a singular matrix."""


@dataclass(frozen=True)
class Singular(Saturated):
    """A fit whose `normal` is that of a `basis`. All the variables together have no density.

    Attributes
    ----------
    relations : Relations
        The exact relations that were found.
    basis : Basis
        The variables that were fitted, and how the others follow from them.
    """

    relations: Relations
    basis: Basis

    @property
    def moments(self) -> tuple[Floats, Floats]:
        return self.basis.widened(*self.normal[:2])

    def information(self, rows: Rows) -> Floats:
        """The observed information about the basis, in its natural coordinates."""
        parts = (move @ (move @ information(part, at)).T for part, at, move in self._parts(rows))
        return cast(Floats, sum(parts))

    def scores(self, directions: Floats, values: Floats) -> Floats:
        """Each row's derivative of its log-likelihood along natural `directions` of the basis."""
        found = np.empty((len(values), len(directions)))
        for part, at, move in self._parts(Rows.each(values)):
            in_order = Rows(part.runs, np.arange(len(part.source)))
            found[part.source] = scores(in_order, at, directions @ move)
        return found

    def _parts(self, rows: Rows) -> Iterator[tuple[Rows, Normal, Any]]:
        """The rows in each basis, their distribution, and the map to their natural coordinates."""
        moments = self.moments
        for own, part in rows.remember(_by_basis, self.relations):
            at = cast(Normal, normal(*own.narrowed(*moments)))
            yield part, at, congruence(own.slopes[self.basis.variables])


def fit_regular(data: Data, rows: Passes | None = None, ridge: float = 0.0) -> Saturated:
    """As `fit_saturated`, but a refusal of redundant columns names every one of them."""
    rows = rows or passes_over(data)
    try:
        return fit_saturated(data, rows, ridge=ridge)
    except CollinearError as error:
        relations = None
        with suppress(ConvergenceError, LimitError):
            if len((found := _first_relations(data, rows, error)).equations):
                relations = found
                relations = _fit_singular(data, rows, found, None, 1e-3, None).relations
        if relations is None:
            raise
        columns = [data.coding.columns[c].name for c in relations.columns_to_exclude(data.coding)]
        raise CollinearError(
            f"{relations.wording(data.coding)}: one is a copy, a total or another linear function "
            "of the rest, so their covariance matrix is singular."
            + remedy("Leave out what is redundant, with {exclude}.", exclude=columns),
            error.state,
        ) from None


def fit_moments(
    data: Data,
    rows: Passes | None = None,
    *,
    ridge: float = 0.0,
    start: Saturated | None = None,
    tol: float = TOLERANCE,
    max_iter: int | None = None,
) -> Saturated:
    """As `fit_saturated`, with the same arguments, but columns may be redundant.

    Here `start` is an earlier fit. The result is a `Singular` if some columns are exactly related.
    `saturated_estimate` reports either kind, and names the redundant columns.

    Examples
    --------
    >>> import mlmissing as mm
    >>> table = mm.example("airquality").eval("Both = Ozone + Wind")
    >>> fit = fit_moments(mm.estimate(table).data)
    >>> len(fit.moments[0]), len(fit.normal.mean)
    (7, 6)
    """
    rows = rows or passes_over(data)
    if isinstance(start, Singular):
        return _fit_singular(data, rows, start.relations, start.moments, tol, max_iter)
    if not (ridge or start) and min(c.n_observed for c in data.coding.columns) <= rows.n_columns:
        _refuse_perfect_fits(data, rows)
    try:
        first = start.normal if start else None
        return fit_saturated(data, rows, ridge=ridge, start=first, tol=tol, max_iter=max_iter)
    except ConvergenceError as error:
        with suppress(LimitError):
            if not ridge and len((relations := _first_relations(data, rows, error)).equations):
                return _fit_singular(data, rows, relations, None, tol, max_iter)
        raise


def _refuse_perfect_fits(data: Data, rows: Passes) -> None:
    """A variable with no more rows than predictors is fitted exactly, which EM is slow to show."""
    p, counts = rows.n_columns, data.pair_counts.diagonal()
    for j in np.flatnonzero(counts <= p).tolist():
        always = np.flatnonzero(data.pair_counts[j] == counts[j])
        predictors = always[always != j].tolist()
        products = rows.total(partial(Rows.products_among, columns=[j, *predictors]))
        if 0 < counts[j] <= np.linalg.matrix_rank(products[1:, 1:], EXACT, hermitian=True):
            state = LastState(np.zeros(p), np.eye(p), Convergence("singular", 0, np.inf, 0.0, ()))
            raise no_maximum(state, rows, [j, *predictors], data.names)


def _first_relations(data: Data, rows: Passes, error: ConvergenceError) -> Relations:
    """Those that show in a failed fit, or among variables that are always observed together."""
    together = np.unique(data.pair_counts == data.pair_counts.diagonal()[:, None], axis=0)
    suspects = sorted((np.flatnonzero(row).tolist() for row in together), key=len)
    suspects += _nearly_related(cast(LastState, error.state).cov)
    none = Relations(np.empty((0, rows.n_columns + 1)))
    return none.joined(_equations(rows, suspects, set()), rows)


def _fit_singular(
    data: Data,
    rows: Passes,
    relations: Relations,
    moments: tuple[Floats, Floats] | None,
    tol: float,
    max_iter: int | None,
) -> Singular:
    """Each time that EM comes much nearer to a singular matrix, look for more relations."""
    tried: set[tuple[int, ...]] = set()
    # Such tables are often wide, with rare levels, and a fit that is slow seldom converges at all.
    max_iter = max_iter or int(np.clip(1e8 // rows.n_columns**3, 100, 1000))
    moments = moments or (np.zeros(rows.n_columns), np.eye(rows.n_columns))
    ceiling, basis = SUSPECT_INFLATION, None
    while True:
        if basis is None:
            # Only pairs in the basis can be held to no partial correlation, so it keeps those.
            basis = relations.basis(avoiding=data.unlinked.sum(axis=0) == 0)
            mean, cov = basis.narrowed(*moments)
            unlinked = basis.unlinked(data.gaps) if data.gaps else None
            point, r = np.append(cov + LOOSENING * np.eye(len(cov)), mean), len(cov)
        update = partial(_update, rows, relations, basis, unlinked, ceiling)
        point, convergence = fixed_point(update, point, tol, max_iter)
        mean, cov = point[r * r :], point[: r * r].reshape(r, r)
        suspects = [basis.variables[each].tolist() for each in _nearly_related(cov)]
        more = relations.joined(_equations(rows, suspects, tried), rows)
        if len(more.equations) > len(relations.equations):
            relations, moments = more, basis.widened(mean, cov)
            ceiling, basis = SUSPECT_INFLATION, None
            continue
        thin = [each for each in suspects if is_thin(each, rows)]
        if convergence.converged and not thin:
            found = cast(Normal, normal(mean, cov))
            return Singular(found, np.nan, 0.0, convergence, relations, basis)
        is_early = ceiling < (100 * SUSPECT_INFLATION if thin else SINGULAR_INFLATION)
        if convergence.outcome != "singular" or not is_early:
            involved = thin[0] if thin else basis.variables[dependent_columns(cov)].tolist()
            state = LastState(*basis.widened(mean, cov), convergence)
            raise no_maximum(state, rows, involved, data.names)
        ceiling *= 100


def _update(
    rows: Passes,
    relations: Relations,
    basis: Basis,
    unlinked: Bools | None,
    ceiling: float,
    point: Floats,
) -> Step | None:
    current = regular_normal(point, len(basis.variables))
    if current is None or current.inflation > ceiling:
        return None
    moments = basis.widened(*current[:2])
    loglik, scatter = rows.total(partial(_expect, relations, basis, moments))
    if loglik == -np.inf:
        return None
    return maximise(current, loglik, scatter, rows.nobs, 0.0, unlinked)


def _expect(
    relations: Relations, basis: Basis, moments: tuple[Floats, Floats], rows: Rows
) -> Expectation:
    """The E step for the `basis`, at the `moments` of all the variables."""
    change = np.eye(len(basis.variables) + 1)
    loglik, scatter = 0.0, np.zeros(change.shape)
    for own, part in rows.remember(_by_basis, relations):
        if (distribution := normal(*own.narrowed(*moments))) is None:
            return Expectation(-np.inf, scatter)
        found, change[:-1, :-1] = expect(part, distribution), own.slopes[basis.variables]
        loglik, scatter = loglik + found.loglik, scatter + change @ found.scatter @ change.T
    return Expectation(loglik, scatter)


def _by_basis(rows: Rows, relations: Relations) -> list[tuple[Basis, Rows]]:
    """Divide the rows by the basis in which they have the fewest holes."""
    holes = related_holes(relations.equations, rows)
    bases = [relations.basis(avoiding=missing) for missing in holes.missing]
    sharing = defaultdict(list)
    for number, basis in enumerate(bases):
        sharing[basis.variables.tobytes()].append(number)
    return [
        (bases[same[0]], rows.part(np.isin(holes.of_row, same), bases[same[0]].variables))
        for same in sharing.values()
    ]


def _equations(
    rows: Passes, suspects: list[list[int]], tried: set[tuple[int, ...]]
) -> Iterator[Floats]:
    for variables in suspects:
        yield from find_relations(rows, variables, tried)


def _nearly_related(cov: Floats) -> list[list[int]]:
    """Small sets of variables that account for a matrix being nearly singular, if it is."""
    sets: list[list[int]] = []
    rest = np.arange(len(cov))
    while True:
        found = normal(np.zeros(len(rest)), part := cov[np.ix_(rest, rest)])
        if len(rest) < 2 or (found and found.inflation < SUSPECT_INFLATION):
            return sets
        sets.append(rest[dependent_columns(part)].tolist())
        rest = rest[rest != sets[-1][-1]]
