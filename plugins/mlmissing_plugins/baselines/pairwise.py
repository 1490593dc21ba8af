"""Pairwise deletion: each mean and covariance from the rows that observe it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mlmissing.plugin import (
    DataError,
    Dataset,
    Estimate,
    Floats,
    FullInformation,
    Model,
    MomentEstimate,
    OptionError,
    ScoreSums,
    SingularError,
    Summaries,
    fit_model,
    mention,
    normal,
    remedy,
    require_memory,
    sampling_covariance,
)

TITLE = "Pairwise deletion"
ASSUMES = "Pairwise deletion assumes that values are missing completely at random (MCAR)."
IMPOSSIBLE = "No data could have the pairwise covariances: their matrix is not positive definite."
AS_IF = (
    "No one sample size fits pairwise moments. Errors, the likelihood and tests treat them as "
    "complete data with as many rows as the thinnest pair, so they are only approximate."
)
USE_FIML = remedy("Use {method}, which needs no deletion.", method="fiml")


class Pairs(NamedTuple):
    """Entry (j, k) of each is over the rows that observe both j and k."""

    counts: Floats
    """The rows' total weight, or 1 if there are none."""
    means: Floats
    """Of variable j."""
    cov: Floats

    @classmethod
    def of(cls, data: Dataset) -> "Pairs":
        zeroed, observed = np.nan_to_num(data.values), ~np.isnan(data.values)
        weighted, counts = zeroed.T, data.pair_counts
        if (weights := data.design.weights) is not None:
            weighted, counts = weighted * weights, observed.T * weights @ observed
        divisors = np.where(counts > 0, counts, 1)
        means = weighted @ observed / divisors
        cov = weighted @ zeroed / divisors - means * means.T
        np.fill_diagonal(cov, cov.diagonal().clip(0))  # Rounding can take a zero below it.
        return cls(divisors, means, cov)

    @property
    def mean(self) -> Floats:
        return np.diag(self.means)


def estimate(data: Dataset, *, model: Model | None = None) -> Estimate:
    refuse_auxiliary(model)
    if model:
        return _fit(data, model)
    found = moments_of(TITLE, data)
    is_possible = data.gaps or normal(found.standard_mean, found.standard_cov)
    return replace(found, notes=(ASSUMES,) if is_possible else (ASSUMES, IMPOSSIBLE))


def moments_of(title: str, data: Dataset) -> MomentEstimate:
    pairs = Pairs.of(data)
    sampling = sampling_covariance(data, "robust", influence=partial(_influence, data, pairs))
    return MomentEstimate(title, data, pairs.mean, pairs.cov, sampling=sampling)


def refuse_auxiliary(model: Model | None) -> None:
    if model and model.table.roles.auxiliary:
        raise OptionError(mention("Deletion can make no use of {auxiliary}.") + USE_FIML)


def _fit(data: Dataset, model: Model) -> Estimate:
    """The model, fitted to each group's moments as if they were summaries of complete rows."""
    data.design.require_simple("Pairwise deletion with a model")
    groups = [_checked(part) for part in model.split(data)]
    means, each = np.array([pairs.mean for pairs in groups]), np.arange(len(groups))
    sizes = np.array([int(pairs.counts.min()) for pairs in groups])
    covs = np.array([pairs.cov for pairs in groups])
    summaries = Summaries(sizes, means, covs, data.coding, data.unmodelled)
    notes = (*model.notes, *data.design.notes, ASSUMES, AS_IF)
    grouping = model.grouping and model.grouping._replace(of_row=each)
    model = replace(model, grouping=grouping, notes=notes)
    return fit_model(FullInformation, TITLE, summaries, model)


def _checked(data: Dataset) -> Pairs:
    if data.gaps:
        raise DataError(
            f"Pairwise deletion needs every covariance, and {data.gaps[0].reason}." + USE_FIML
        )
    pairs = Pairs.of(data)
    if normal(pairs.mean, pairs.cov) is None:
        raise SingularError(IMPOSSIBLE + USE_FIML, pairs)
    return pairs


def _influence(data: Dataset, pairs: Pairs) -> ScoreSums:
    """Every estimate is an average, so each row's influence on it is its own deviation."""
    j, k = np.tril_indices(len(data.names))
    counts = np.append(pairs.counts[j, k], np.diag(pairs.counts))
    require_memory(
        3 * len(counts) ** 2, "The standard errors", remedy("Choose fewer with {columns}.")
    )

    def deviations(rows: Floats) -> Floats:
        products = (rows[:, j] - pairs.means[j, k]) * (rows[:, k] - pairs.means[k, j])
        return np.nan_to_num(np.hstack([products - pairs.cov[j, k], rows - pairs.mean])) / counts

    return data.design.score_sums(deviations, len(counts), data.values)
