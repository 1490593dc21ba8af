"""Linear algebra on a stack of small symmetric matrices, one for each cluster."""

from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Bools, Floats
from mlmissing.compiled import kernel
from mlmissing.gaussian.simd import LANES
from mlmissing.gaussian.sweep import factorise_lanes, finish_solve, invert_lanes, whiten_lanes


class Solved(NamedTuple):
    """Each is zero outside the kept variables, and NaN if a block is not positive definite."""

    solutions: Floats
    inverses: Floats
    logdets: Floats


def solve_each(
    matrices: Floats, kept: Bools, vectors: Floats, noise: Floats | None = None
) -> Solved:
    """Solve Mx = v in the block of each matrix that `kept` marks.

    Parameters
    ----------
    matrices, kept, vectors : ndarray
        n × p × p, n × p and n × p.
    noise : ndarray, optional
        Standard normal, n × p. With it x is a draw from N(M⁻¹v, M⁻¹), and no inverses are made.

    Examples
    --------
    >>> kept = np.array([[True, False]])
    >>> solve_each(4 * np.eye(2)[None], kept, np.ones((1, 2))).solutions.tolist()
    [[0.25, 0.0]]
    """
    inverses = np.empty(matrices.shape if noise is None else (0, 0, 0))
    solved = Solved(np.empty(vectors.shape), inverses, np.empty(len(vectors)))
    noise = np.zeros(vectors.shape) if noise is None else noise
    _solve_each(matrices, np.ascontiguousarray(kept, np.float64), vectors, noise, solved)
    return solved


def transform_each(matrices: Floats, by: Floats) -> Floats:
    """T′MT for each M in a stack of `matrices`, where T is `by`."""
    (n, size, _), width = matrices.shape, by.shape[1]
    return np.ascontiguousarray(by.T) @ (matrices.reshape(n * size, size) @ by).reshape(
        n, size, width
    )


@kernel
def _solve_each(
    matrices: Floats, kept: Floats, vectors: Floats, noise: Floats, out: Solved
) -> None:
    n, p = vectors.shape
    whitener, inverse = np.zeros((p, p, LANES)), np.zeros((p, p, LANES))
    vector, scalars = np.zeros((p, LANES)), np.zeros((2, LANES))
    for first in range(0, n, LANES):
        lanes = min(LANES, n - first)
        for lane in range(LANES):  # Idle lanes repeat the last matrix.
            j = np.uint64(first + min(lane, lanes - 1))
            for a in range(p):
                vector[a, lane] = vectors[j, a] * kept[j, a]
                for b in range(a + 1):
                    whitener[a, b, lane] = matrices[j, a, b] * kept[j, a] * kept[j, b]
                whitener[a, a, lane] += 1 - kept[j, a]
        factorise_lanes(whitener, p, scalars)
        whiten_lanes(whitener, p, vector)
        for lane in range(lanes):
            out.logdets[first + lane], scalars[1, lane] = scalars[0, lane], 1.0
            for a in range(p):
                vector[a, lane] += noise[first + lane, a] * kept[first + lane, a]
        finish_solve(whitener, p, vector, inverse, p < 0)
        if len(out.inverses):
            invert_lanes(whitener, p, scalars, inverse)
        for lane in range(lanes):
            j = np.uint64(first + lane)
            for a in range(p):
                out.solutions[j, a] = vector[a, lane]
                for b in range(a + 1 if len(out.inverses) else 0):
                    out.inverses[j, a, b] = out.inverses[j, b, a] = inverse[a, b, lane] * kept[j, a]
