"""A fit as a linear function of the means and covariances, which is all that diagnosis needs.

The free parameters move the moments along the rows of Δ. The score along any other direction d,
less what refitting those parameters takes up, is the *efficient score*: the one along
d − (dAΔ′)(ΔAΔ′)⁻¹Δ, where A is the information. Residuals lose a part in the same way.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add, matmul
from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.data.design import ScoreSums
from mlmissing.errors import LimitError
from mlmissing.gaussian.information import inverse
from mlmissing.limits import require_memory
from mlmissing.sem.diagnosis.moments import Directions, moments_of
from mlmissing.sem.estimation.normal_theory import MOST_CORRECTED, TwoStage
from mlmissing.sem.estimation.solution import Solution

BATCH = 1000
FEWER = "Diagnose fewer variables or groups at a time."
NO_INFORMATION = 1e-9
"""A direction that keeps only this share of its information is one that the model can follow."""
ALL_BUT_FITTED = 1e-3
"""A residual with only this share of its moment's variance is of second order, and has no test."""


class Sandwich(NamedTuple):
    """The information about the moments, and the covariance of their scores.

    Each is a list of diagonal blocks: one for each group, or one in all if clusters span groups.
    """

    bread: Sequence[Floats]
    meat: Sequence[Floats]


class Linearised:
    """All the groups' moments side by side, on the standardised scale."""

    def __init__(self, solution: Solution) -> None:
        if (p := len(solution.observed.scale)) > MOST_CORRECTED:
            raise LimitError(
                f"Residuals and score tests are limited to {MOST_CORRECTED} variables, and this "
                f"model has {p}. {FEWER}"
            )
        self.solution, self._is_staged = solution, isinstance(solution, TwoStage)
        self.groups, self.saturated = moments_of(solution), moments_of(solution, saturated=True)
        self._edges = np.cumsum([0, *(len(group.first) for group in self.groups)])
        require_memory(6 * np.square(np.diff(self._edges)).sum(), "The diagnosis", FEWER)

    def placed(self, group: int, directions: Directions) -> Directions:
        """Directions in one group's moments, which leave the other groups alone."""
        parts = directions.data, directions.indices + self._edges[group], directions.indptr
        return type(directions)(parts, (directions.shape[0], self._edges[-1]))

    @cached_property
    def gradient(self) -> Floats:
        return np.concatenate([group.gradient for group in self.groups])

    @cached_property
    def tangent(self) -> Directions:
        """Δ."""
        from scipy.sparse import csr_array

        position = self.solution.optimum.position
        pulled = position.pulled(np.eye(len(position.point)))
        parts = []
        for block, columns, implied in position.structure.by_block(position.point):
            of_cells = self.groups[block.group].directions(block.level, *implied.factors())
            slope = csr_array(pulled[columns].T) @ csr_array(implied.slope.T)
            parts.append(slope @ self.placed(block.group, of_cells))
        return reduce(add, parts)

    @cached_property
    def textbook(self) -> Sandwich:
        """What holds for complete normal rows, or for holes that are completely at random."""
        # Two stages weight by the first one's moments, as their errors do.
        moments = self.saturated if self._is_staged else self.groups
        expected = [each.expected() for each in moments]
        return Sandwich(expected, expected)

    @cached_property
    def correction(self) -> tuple[Sandwich, Sandwich]:
        """The textbook sandwich and the right one, at a point where both can be trusted.

        The observed information need not be positive at the moments of a model that fits badly, so
        where it is the meat, both are taken at the saturated fit. Failing that, the scores serve.
        """
        if self._is_staged:
            # The second stage's score is its own information times the first stage's error.
            weights = self.textbook.bread
            return self.textbook, Sandwich(weights, self._errors(weights))
        if self.solution.robust or not self.saturated:
            meat = _joined([each.scores() for each in self.groups])
            return self.textbook, Sandwich(self._observed(), meat)
        expected = [each.expected() for each in self.saturated]
        observed = [each.observed() for each in self.saturated]
        return Sandwich(expected, expected), Sandwich(observed, observed)

    def efficient(self, directions: Directions, sandwich: Sandwich) -> "Remainder":
        """The efficient scores along some directions."""
        require_memory(6 * directions.shape[0] * self.tangent.shape[0], "The score tests", FEWER)
        weighted = _times(self.tangent, sandwich.bread)
        taken_up = self._solved(weighted, directions @ weighted.T)
        return Remainder(directions, taken_up, self.tangent, sandwich.meat)

    def residual_variances(self) -> Floats:
        """Each saturated moment's sampling variance, less what the estimates share with it.

        To first order they are (ΔAΔ′)⁻¹ΔA times the saturated moments, and imply Δ′ times that.
        """
        from scipy.sparse import eye_array

        bread = self.textbook.bread if self._is_staged else self._observed()
        weighted, moments = _times(self.tangent, bread), eye_array(self._edges[-1], format="csr")
        taken_up = self._solved(weighted, self.tangent.T.toarray())
        return Remainder(moments, taken_up, weighted, self._errors()).variances(ALL_BUT_FITTED)

    def _observed(self) -> list[Floats]:
        return [each.observed() for each in self.groups]

    def _errors(self, weights: Sequence[Floats] | None = None) -> list[Floats]:
        """The sampling covariance of the saturated moments, or of those times some `weights`."""
        inverses = [inverse(each.observed()) for each in self.saturated]
        ends = list(map(matmul, inverses, weights)) if weights else inverses
        if self.solution.robust:
            return _joined([m.scores() @ end for m, end in zip(self.saturated, ends, strict=True)])
        return list(map(matmul, weights, ends)) if weights else ends

    def _solved(self, weighted: Floats, rows: Floats) -> Floats:
        """Some rows times (ΔAΔ′)⁻¹, which is found at unit diagonal."""
        matrix = self.tangent @ weighted.T
        size = np.sqrt(np.abs(np.diag(matrix)))
        return np.asarray(rows / size @ np.linalg.inv(matrix / np.outer(size, size)) / size)


class Remainder:
    """The functions `directions − taken_up @ basis` of a vector with the covariance `blocks`."""

    def __init__(
        self, directions: Directions, taken_up: Floats, basis: Directions, blocks: Sequence[Floats]
    ) -> None:
        self._directions, self._taken_up, self._basis = directions, taken_up, basis
        self._blocks, spread = blocks, _times(basis, blocks).T
        self._shared = directions @ spread - taken_up @ (basis @ spread) / 2

    def of(self, vector: Floats) -> Floats:
        return np.asarray(self._directions @ vector - self._taken_up @ (self._basis @ vector))

    def variances(self, least: float = NO_INFORMATION) -> Floats:
        """They are exactly zero where less than the `least` share of the variance remains."""
        rows = (self._directions[at : at + BATCH] for at in range(0, len(self._shared), BATCH))
        before = np.concatenate([(own * _times(own, self._blocks)).sum(axis=1) for own in rows])
        after = before - 2 * np.einsum("kq,kq->k", self._shared, self._taken_up)
        return np.where(np.abs(after) > least * np.abs(before), after, 0.0)

    def covariance(self) -> Floats:
        before = self._directions @ _times(self._directions, self._blocks).T
        half, remains = self._shared @ self._taken_up.T, self.variances() != 0
        return np.asarray((before - half - half.T) * np.outer(remains, remains))


def _times(rows: Directions, blocks: Sequence[Floats]) -> Floats:
    """Some rows times a block-diagonal matrix."""
    if len(blocks) == 1:
        return np.asarray(rows @ blocks[0])
    edges = pairwise(np.cumsum([0, *map(len, blocks)]))
    return np.hstack([rows[:, a:b] @ block for (a, b), block in zip(edges, blocks, strict=True)])


def _joined(by_group: Sequence[ScoreSums]) -> list[Floats]:
    """The covariance of the groups' total scores, in blocks."""
    from scipy.linalg import block_diag

    if not len(by_group[0].totals):
        return [sums.covariance for sums in by_group]
    size = sum(len(sums.products) for sums in by_group)
    require_memory(3 * size**2, "The scores of clusters in these groups", FEWER)
    products = block_diag(*(sums.products for sums in by_group))
    totals = np.hstack([sums.totals for sums in by_group])
    return [replace(by_group[0], products=products, totals=totals).covariance]
