"""The benchmark data: factor models with a complete first column that drives the missingness."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit


class Workload(NamedTuple):
    rows: int
    columns: int
    factors: int
    missing: float | None  # None for the three-form planned design


WORKLOADS = {
    "small": Workload(155, 9, 3, 0.08),
    "survey": Workload(5_000, 25, 5, 0.20),
    "large": Workload(100_000, 30, 6, 0.15),
    "planned": Workload(200_000, 24, 4, None),
    "wide": Workload(5_000, 100, 10, 0.10),
}


def make(workload, seed=1):
    """Columns x1, x2, ...; each factor has an equal block of neighbouring columns."""
    n, p, n_factors, missing = WORKLOADS.get(workload, workload)
    rng = np.random.default_rng(seed)
    factors = np.sqrt(0.3) * rng.normal(size=(n, 1)) + np.sqrt(0.7) * rng.normal(
        size=(n, n_factors)
    )
    loadings = rng.uniform(0.55, 0.9, p)
    values = factors[:, np.arange(p) * n_factors // p] * loadings
    values += rng.normal(size=(n, p)) * np.sqrt(1 - loadings**2)
    if missing is None:
        values[np.arange(p) % 4 == rng.integers(1, 4, size=(n, 1))] = np.nan
    else:
        _delete_at_random(values, missing, rng)
    return _table(values, rng)


SCHOOLS_WITHIN = "\n".join(
    f"f{f + 1} =~ " + " + ".join(f"x{4 * f + j + 1}" for j in range(4)) for f in range(3)
)
SCHOOLS_BETWEEN = "g =~ " + " + ".join(f"x{j + 1}" for j in range(12))


def schools(clusters=400, size=25, seed=1):
    """Items x1 to x12 with three factors within a `school` and one between; 20% are missing."""
    rng = np.random.default_rng(seed)
    within = make(Workload(clusters * size, 12, 3, 0.0), rng).to_numpy()
    between = rng.normal(size=(clusters, 1)) * rng.uniform(0.3, 0.5, 12)
    between += 0.25 * rng.normal(size=(clusters, 12))
    school = np.repeat(np.arange(clusters), size)
    values = within - within.mean(axis=0) + between[school]
    _delete_at_random(values, 0.20, rng)
    return _table(values, rng).assign(school=school + 1)


def _delete_at_random(values, share, rng):
    (n, p), drive = values.shape, 0.5 * values[:, :1]
    if share:
        offset = brentq(lambda a: expit(a + drive).mean() * (p - 1) / p - share, -9, 9)
        values[:, 1:][rng.random((n, p - 1)) < expit(offset + drive)] = np.nan


def _table(values, rng):
    p = values.shape[1]
    return pd.DataFrame(values + rng.uniform(1, 5, p), columns=[f"x{j + 1}" for j in range(p)])
