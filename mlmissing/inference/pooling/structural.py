"""Pool a structural model over imputations, and test its fit by D4."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from mlmissing.errors import listing
from mlmissing.inference.pooling import JointTest, Pooled, d4, pool
from mlmissing.results.tests import ChiSquare
from mlmissing.sem.diagnostics import Improper, improper
from mlmissing.sem.estimation import measures
from mlmissing.sem.parameters import ModelParameters
from mlmissing.sem.result import ModelEstimate

SEARCH_NOISE = 1e-4
"""In standard errors. The optimiser stops within a tenth of this from the maximum."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledModel(Pooled):
    """A structural model, pooled over imputations. It has all that `Pooled` has.

    Attributes
    ----------
    nobs : int
        The number of rows in each imputation.
    test : JointTest or None
        The test of fit, by D4. It is None for a model with no degrees of freedom.
    standardized : Pooled
        The standardised solutions, pooled in their turn.

    Examples
    --------
    >>> import mlmissing as mm
    >>> imputations = mm.impute(mm.example("airquality"), m=3, seed=1)
    >>> pooled = mm.estimate(imputations, model="Ozone ~ Temp; Temp ~ Wind")
    >>> pooled.nobs, pooled.test.df_num, pooled.improper
    (153, 1, [])
    """

    nobs: int
    test: JointTest | None
    standardized: Pooled
    _improper: Improper
    _rsquared: "pd.Series[float]"

    @property
    def rsquared(self) -> "pd.Series[float]":
        """Each outcome's explained share, averaged over the imputations."""
        return self._rsquared.copy()

    @property
    def improper(self) -> list[str]:
        """The negative variances and impossible covariances in any of the imputations."""
        return self._improper.names


def pool_models(
    fits: Sequence[ModelEstimate], stacked: ModelEstimate, df: float = np.inf
) -> PooledModel:
    """`stacked` is the same model fitted to all the imputations as one table.

    `df` is the design's, which is infinite if the rows are independent and count equally.
    """
    nobs, n_groups = min(fit.nobs for fit in fits), len(stacked.model.table.groups)
    each, whole = pd.DataFrame([fit.fit_measures for fit in fits]), stacked.fit_measures
    test, baseline = (_pooled_test(each, whole, prefix) for prefix in ("", "baseline."))
    model, null = (ChiSquare(t.chisq, t.df_num) if t else ChiSquare(0, 0) for t in (test, baseline))
    found = {"npar": whole["npar"], "ntotal": nobs}
    if test or not whole["df"]:
        found |= measures.conventional(model, null, nobs, n_groups)
        found |= {"pvalue": test.pvalue if test else np.nan} | dict(whole.filter(like="srmr"))
    notes = ["The test of fit is Chan and Meng's D4, and its p-value is from F."] * bool(test)
    if test and "chisq.scaling.factor" in each:
        scaling = each["chisq.scaling.factor"].mean()
        found |= measures.chi_square(model._replace(scaling=scaling), "", ".scaled")
        if np.isfinite(df):
            # A design inflates the statistics' spread between imputations as it does their mean.
            test = d4(each["chisq"] / scaling, whole["chisq"] / scaling, test.df_num)
            scaled = ChiSquare(test.chisq * scaling, test.df_num, scaling)
            found |= measures.chi_square(scaled, "", ".scaled") | {"pvalue.scaled": test.pvalue}
            found |= measures.rmsea(scaled, nobs, n_groups, ".robust")
            notes.append("Only the scaled test and the robust RMSEA allow for the design.")
    faults = [improper(fit.solution.optimum) for fit in fits]
    in_any = Improper(*(list(dict.fromkeys(chain(*kind))) for kind in zip(*faults, strict=True)))
    warnings = in_any.notes(f" in {sum(map(any, faults))} of the {len(fits)} imputations")
    estimates, explained = _pool(fits, df), pd.DataFrame([fit.rsquared for fit in fits])
    pooled = PooledModel(
        estimates._analyses,
        estimates._about,
        nobs=nobs,
        test=test,
        standardized=_pool([fit.standardized for fit in fits], df).annotated(notes=warnings),
        _improper=in_any,
        _rsquared=explained.mean(skipna=False).rename("rsquared"),
    )
    facts = {"Rows": nobs, "Standard errors": fits[0].se_source}
    notes += [*warnings, *fits[0].model.notes]
    return pooled.annotated(title="Pooled model", facts=facts, notes=notes, fit_measures=found)


def _pool(tables: Sequence[ModelParameters], df: float) -> Pooled:
    """Rubin's rules, for the values that are defined in every imputation."""
    estimates = pd.DataFrame([table.params for table in tables])
    covariances = [table.cov_params() for table in tables]
    errors = np.sqrt(np.abs([np.diag(cov) for cov in covariances]))
    defined = np.isfinite(estimates.to_numpy() + errors).all(axis=0)
    # What the holes do not touch still differs by where each search happened to stop.
    spread, error = (estimates.max() - estimates.min()).to_numpy(), errors.mean(axis=0)
    same = (spread < SEARCH_NOISE * error) | (error == 0)
    estimates.loc[:, same] = estimates.to_numpy()[[0] * len(tables)][:, same]
    covariances = [cov.loc[defined, defined] for cov in covariances]
    pooled = pool(estimates.loc[:, defined], covariances, df_complete=df)
    if defined.all():
        return pooled
    text = f"Not pooled, as undefined in some imputations: {listing(estimates.columns[~defined])}."
    return pooled.annotated(notes=[text])


def _pooled_test(each: pd.DataFrame, whole: "pd.Series[float]", prefix: str) -> JointTest | None:
    statistics, df = each[f"{prefix}chisq"], int(whole[f"{prefix}df"])
    return d4(statistics, whole[f"{prefix}chisq"], df) if df and statistics.notna().all() else None
