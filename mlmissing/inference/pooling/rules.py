"""Rubin's rules, for each quantity on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats
from mlmissing.errors import PoolingError
from mlmissing.notes import mention
from mlmissing.options import Share, check_value

Df = TypeVar("Df", float, Floats)


def require_several(m: int) -> None:
    if m < 2:
        raise PoolingError(
            f"Pooling needs at least two imputations, and got {'one' if m else 'none'}. The "
            "uncertainty due to missing values is measured by how imputations differ: a single "
            "one treats its guesses as data, and its standard errors are too small. "
            + mention("Impute with {m} or so.", m=20)
        )


def first_of_several(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The first completed frame, provided that there are enough of them to pool."""
    require_several(1 if isinstance(frames, pd.DataFrame) else len(frames))
    return frames[0]


def centred(draws: Floats) -> tuple[Floats, Floats]:
    """The mean over imputations and the deviations from it, which are 0 where they all agree.

    Values that differ only in their last digits agree: rounding is not missing information.
    """
    mean = draws[0] + (draws - draws[0]).mean(axis=0)
    differ = np.ptp(draws, axis=0) > 1e-14 * np.abs(mean)
    return mean, (draws - mean) * differ


def small_sample_df(df_complete: Df) -> Df:
    """Barnard and Rubin's degrees of freedom when no information is missing."""
    return df_complete * (1 - 2 / (df_complete + 3))


@dataclass(frozen=True)
class Rules:
    """The pooled estimate and variance components of each of k quantities."""

    m: int
    estimate: Floats
    within: Floats
    between: Floats
    df_complete: Floats | float

    @classmethod
    def of(cls, estimates: Floats, variances: Floats, df_complete: Floats | float = np.inf) -> Self:
        """Pool m × k estimates, given their m × k sampling variances. Complete data has m = 1."""
        m = len(estimates)
        mean, deviations = centred(estimates)
        between = (deviations**2).sum(axis=0) / max(m - 1, 1)
        return cls(m, mean, centred(variances)[0], between, df_complete)

    @property
    def added(self) -> Floats:
        """The variance that the missing values add."""
        return (1 + 1 / self.m) * self.between

    @property
    def total(self) -> Floats:
        return self.within + self.added

    @property
    def riv(self) -> Floats:
        return _ratio(self.added, self.within)

    @property
    def missing_share(self) -> Floats:
        """λ, the share of the total variance that is due to missing values."""
        return _ratio(self.added, self.total)

    @property
    def df_rubin(self) -> Floats:
        return _ratio(max(self.m - 1.0, 1), self.missing_share**2)

    @property
    def df(self) -> Floats:
        """Barnard and Rubin's, which is Rubin's when the complete-data df is infinite."""
        if self.m == 1:
            return np.full_like(self.estimate, self.df_complete)
        limit = small_sample_df(np.asarray(self.df_complete))
        # A variance of exactly zero is known, not estimated, so it costs no degrees of freedom.
        observed = _ratio(self.total / limit, self.within)
        return _ratio(1.0, 1 / self.df_rubin + np.where(self.within > 0, observed, 0))

    @property
    def fmi(self) -> Floats:
        share = self.missing_share
        return share + (1 - share) * 2 / (self.df + 3) * (self.m > 1)

    @property
    def mc_error(self) -> Floats:
        return np.sqrt(self.between / self.m)

    def critical_value(self, alpha: float) -> Floats:
        """How many standard errors an interval reaches to either side."""
        from scipy.special import stdtrit

        check_value("alpha", alpha, Share)
        return np.asarray(stdtrit(self.df, 1 - alpha / 2))

    def imputations_needed(self, cv: float) -> int:
        """Von Hippel's quadratic rule, at the upper 95% limit of the largest λ."""
        check_value("cv", cv, Share)
        share = self.missing_share.max()
        raised = share * np.exp(1.96 * np.sqrt(2 / self.m))  # logit λ has variance 2 / m
        upper = raised / (raised + 1 - share)
        return max(2, int(np.ceil(1 + 0.5 * (upper / cv) ** 2)))


def _ratio(top: Floats | float, bottom: Floats) -> Floats:
    """Division with the limits that pooling needs: x/0 is infinite, but 0/0 is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(top == 0, 0.0, top / bottom)
