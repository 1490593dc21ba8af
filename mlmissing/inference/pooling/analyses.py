"""The analyses of all the imputations, checked and lined up parameter by parameter."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats
from mlmissing.errors import OptionError, PoolingError, counted, listing
from mlmissing.inference.pooling.hypotheses import Terms, slopes_in, terms_in
from mlmissing.inference.pooling.models import Reported, reported_by
from mlmissing.inference.pooling.provenance import check_result
from mlmissing.inference.pooling.rules import require_several
from mlmissing.notes import option


@dataclass(frozen=True, eq=False)
class Analyses:
    """One analysis of m imputations: m × k estimates and their m × k × k covariances."""

    labels: tuple[Hashable, ...]
    terms: Terms
    estimates: Floats
    covariances: Floats
    df_complete: float
    slopes: Sequence[int]
    """The positions of the parameters that the default joint test concerns."""

    def restricted(self, matrix: Floats) -> tuple[Floats, Floats]:
        """The estimates and covariances of linear combinations of the parameters."""
        # Unused parameters go first, since their covariances may be unknown (NaN).
        used = np.flatnonzero(matrix.any(axis=0))
        weights = matrix[:, used]
        covariances = self.covariances[:, used[:, None], used]
        return self.estimates[:, used] @ weights.T, weights @ covariances @ weights.T


def read_analyses(
    results: Iterable[Any],
    covariances: Iterable[Any] | None,
    df_complete: float | None,
    force: bool,
) -> tuple[Analyses, Sequence[str]]:
    """What `pool` was given, and anything that its summary should say about such models."""
    if df_complete is not None and not df_complete > 0:
        raise OptionError(option("df_complete", df_complete) + " must be positive, or math.inf.")
    given = _one_each(results)
    require_several(len(given))
    if covariances is None:
        reports = [reported_by(result, number) for number, result in enumerate(given, 1)]
    else:
        spreads = _one_each(covariances)
        if len(spreads) != len(given):
            raise PoolingError(
                f"There are {len(given)} sets of estimates but {len(spreads)} of covariances. "
                "Give one of each per imputation."
            )
        reports = list(map(Reported, given, spreads))
    each = [_checked(report, number) for number, report in enumerate(reports, 1)]
    labels = each[0].labels
    each = [_aligned(analysis, labels, number) for number, analysis in enumerate(each, 1)]
    if len({report.rank for report in reports} - {None}) > 1:
        raise PoolingError(
            "More coefficients could be estimated in some imputations than in others, so they do "
            "not mean the same in all. Is a rare category absent from some? Merge it with another."
        )
    analyses = Analyses(
        tuple(labels),
        terms_in(labels),
        np.array([analysis.estimates for analysis in each]),
        np.array([analysis.cov for analysis in each]),
        float(df_complete or min(report.df for report in reports)),
        [at for at in slopes_in(labels) if at not in reports[0].not_slopes],
    )
    return analyses, [*reports[0].notes, *([] if force else check_result(given[0]))]


def _one_each(results: Any) -> list[Any]:
    if isinstance(results, pd.DataFrame):
        return [row for _, row in results.iterrows()]
    if isinstance(results, Mapping):
        return list(results.values())
    return list(results) if isinstance(results, Iterable) else [results]


class _Analysis(NamedTuple):
    labels: list[Hashable]
    estimates: Floats
    cov: Floats


def _checked(report: Reported, number: int) -> _Analysis:
    if not report.converged:
        raise PoolingError(
            f"The fit to imputation {number} did not converge, so its numbers are not estimates. "
            "Allow it more iterations or simplify the model; leaving it out would bias the rest."
        )
    if report.df <= 0:
        raise PoolingError(f"The fit to imputation {number} has no residual degrees of freedom.")
    estimates, cov = report.estimates, report.cov
    estimates = pd.Series(estimates) if isinstance(estimates, Mapping) else estimates
    try:
        values = np.atleast_1d(np.asarray(estimates, dtype=float))
        labels = list(estimates.index if isinstance(estimates, pd.Series) else range(len(values)))
        spread = np.atleast_1d(np.asarray(_in_order(cov, estimates), dtype=float))
    except (TypeError, ValueError, KeyError) as error:
        raise PoolingError(
            f"The estimates and covariances of imputation {number} must be numbers, with the "
            f"same labels if they have any ({error})."
        ) from error
    k = len(values)
    if values.ndim != 1 or not k or spread.shape not in ((k,), (k, k)):
        raise PoolingError(
            f"Imputation {number} has estimates of shape {values.shape} and covariances of shape "
            f"{spread.shape}. Give k estimates, with k variances or a k × k matrix."
        )
    variances = spread if spread.ndim == 1 else np.diag(spread)
    usable = np.isfinite(values) & np.isfinite(variances) & (variances >= 0)
    if not usable.all():
        names = listing(label for label, ok in zip(labels, usable, strict=True) if not ok)
        raise PoolingError(
            f"In imputation {number}, the estimate or variance of {names} is missing or "
            "infinite, or the variance is negative. The model may not be identified there."
        )
    if spread.ndim == 1:
        spread = np.where(np.eye(k, dtype=bool), variances, np.nan)
    return _Analysis(labels, values, spread)


def _in_order(cov: Any, estimates: Any) -> Any:
    """The covariances in the order of the estimates, where both are labelled."""
    cov = pd.Series(cov) if isinstance(cov, Mapping) else cov
    if not isinstance(estimates, pd.Series) or not isinstance(cov, pd.Series | pd.DataFrame):
        return cov
    labels = estimates.index
    if cov.index.equals(labels) or isinstance(cov.index, pd.RangeIndex):
        return cov
    return cov.loc[labels] if isinstance(cov, pd.Series) else cov.loc[labels, labels]


def _aligned(result: _Analysis, labels: list[Hashable], number: int) -> _Analysis:
    if result.labels == labels:
        return result
    odd = [
        label
        for label in dict.fromkeys([*labels, *result.labels])
        if labels.count(label) != 1 or result.labels.count(label) != 1
    ]
    if odd:
        raise PoolingError(
            f"Imputation 1 has {counted(len(labels), 'parameter')} and imputation {number} has "
            f"{len(result.labels)}; they differ in {listing(odd)}. Fit the same model to each "
            "imputation. A rare category that is absent from some of them also causes this."
        )
    order = [result.labels.index(label) for label in labels]
    return _Analysis(labels, result.estimates[order], result.cov[np.ix_(order, order)])
