"""The predictor that best tells where a column's holes are, if any does.

Under MAR the regression is extrapolated along it, so that is where a wrong model does its harm.
Donors are therefore chosen near the hole in it, and the fit leans towards rows like the holes.
"""

from typing import NamedTuple

import numpy as np

from mlmissing.plugin import Floats, Ints
from mlmissing_plugins.chained.target import Target

LEAST_Z = 3.5
"""A term drives the holes if its mean there differs by this many standard errors."""
TILT = 0.75
"""A row's weight is its odds of being a hole, to this power. The full odds would remove the most
bias in a large sample, but in a real one they add more through their noise."""
ROWS_PER_TERM = 20
"""With fewer rows than this for each term, the tilt is less in proportion."""
FURTHEST = 2.0
"""In SDs. Weights stop growing here, so that no few rows decide the fit."""


class Driver(NamedTuple):
    """Its term, and that term's values in the target's rows and in its holes."""

    term: int
    in_rows: Floats
    in_holes: Floats
    slope: float
    """Of the log odds of being a hole."""

    @classmethod
    def of(cls, term: int, values: np.ndarray, target: Target) -> "Driver":
        seen, unseen = (
            values[rows].clip(-FURTHEST, FURTHEST) for rows in (target.rows, target.other_rows)
        )
        within = np.average([seen.var(), unseen.var()], weights=[len(seen), len(unseen)])
        slope = float((unseen.mean() - seen.mean()) / (within + 0.01))
        return cls(
            term, values[target.rows].astype(float), values[target.holes].astype(float), slope
        )

    def weights(self, rows_per_term: float, clusters: Ints | None = None) -> Floats:
        """They add up to the effective number of rows, which widens the posterior to match.

        With the rows' `clusters` they do so in each, which leaves the variances at both levels
        unbiased (Pfeffermann and others, 1998).
        """
        tilt = TILT * min(1, rows_per_term / ROWS_PER_TERM) * np.clip(self.slope, -2, 2)
        odds: Floats = np.exp(tilt * self.in_rows.clip(-FURTHEST, FURTHEST))
        if clusters is None:
            return odds * float(odds.sum() / (odds @ odds))
        sums, squares = (np.bincount(clusters, each)[clusters] for each in (odds, odds * odds))
        return odds * sums / squares


def strongest(holes: Floats, rows: Floats) -> int | None:
    """Which term drives the holes. Its values there and in the rows are centred together."""
    n_holes, n_rows = holes.shape[1], rows.shape[1]
    variances = ((holes**2).sum(axis=1) + (rows**2).sum(axis=1)) / (n_holes + n_rows)
    z = np.abs(holes.sum(axis=1)) / np.sqrt(
        variances * n_holes * n_rows / (n_holes + n_rows) + 1e-18
    )
    z *= np.ptp(rows, axis=1) > 0  # No fit can be extrapolated along what never varies in its rows.
    return int(z.argmax()) if z.max() > LEAST_Z else None
