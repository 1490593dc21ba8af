"""The result of fitting a structural model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Self

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats
from mlmissing.data.dataset import Data
from mlmissing.display.summary import Summary
from mlmissing.errors import MlmissingError, ModelError, OptionError
from mlmissing.gaussian.conditional import complete
from mlmissing.gaussian.information import inverse
from mlmissing.gaussian.layout import Rows
from mlmissing.parallel import single_threaded_blas
from mlmissing.results.estimate import Estimate, correlations, information_criteria
from mlmissing.results.sampling import Sampling
from mlmissing.results.tests import ChiSquare, ChiSquareTest, RestrictionTest, f_tail
from mlmissing.sem import diagnostics, summary
from mlmissing.sem.diagnosis.methods import Diagnosed, Texts, texts
from mlmissing.sem.diagnosis.wald import contrasts
from mlmissing.sem.diagram import Drawn
from mlmissing.sem.estimation import derived
from mlmissing.sem.estimation.loss import NormalLoss
from mlmissing.sem.estimation.mapping import Position
from mlmissing.sem.estimation.solution import Solution
from mlmissing.sem.parameters import ModelParameters, Standardized
from mlmissing.sem.specification.model import Model


@dataclass(frozen=True, repr=False)
class ModelEstimate(ModelParameters, Diagnosed, Drawn, Estimate):
    """A fitted structural model. Its errors, tests and fit measures are computed on first use.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        Every parameter under lavaan's name for it, and then those defined with ':='.
    standardized : Standardized
        The same, with every variable at unit variance.
    test, fit_measures
        The test against the saturated model, and the measures of fit.
    rsquared, fmi, improper
        Explained shares, fractions of missing information, and impossible estimates.
    residuals, reliability
        How far each moment is from the model's, and each factor's omega and variance extracted.
    mean, cov, corr
        The moments that the model implies.
    loglik, casewise_loglik, nobs
        The log-likelihood, each row's part of it, and the number of rows.

    Examples
    --------
    >>> import mlmissing as mm
    >>> fit = mm.estimate(mm.example("airquality"), model="Ozone ~ Solar.R + Wind + Temp")
    >>> print(f"{fit.params['Ozone~Wind']:.3f} ({fit.bse['Ozone~Wind']:.3f})")
    -3.113 (0.636)
    """

    title: str
    data: Data
    model: Model
    solution: Solution
    sampling: Callable[[], Sampling]

    @cached_property
    def standardized(self) -> Standardized:
        """lavaan's `std.all`."""
        return Standardized(self.solution, partial(attrgetter("_sampling"), self))

    @property
    def rsquared(self) -> "pd.Series[float]":
        """The explained share of each outcome's and indicator's variance."""
        shares = derived.r_squared(self.solution.optimum.position)
        return pd.Series(shares, name="rsquared", dtype=np.float64)

    @property
    def fmi(self) -> "pd.Series[float]":
        """The share of each estimate's sampling variance that complete data would remove."""
        had_all = self._quantities.variances(self.solution.complete_covariance)
        actual = self._quantities.variances(self.solution.model_covariance)
        return self._labelled(1 - had_all / np.where(actual > 0, actual, np.nan), "fmi")

    @property
    def improper(self) -> list[str]:
        """The variances estimated below zero, and covariances that no variables could have."""
        return diagnostics.improper(self.solution.optimum).names

    @property
    def test(self) -> ChiSquareTest:
        """The test of fit against the saturated model, scaled where the method needs that."""
        with single_threaded_blas():
            test = self.solution.test
        if not isinstance(test, ChiSquare):
            raise ModelError(
                "The test of fit is unavailable, as the saturated model cannot be fitted. "
                + test.message.advising_only(())
            )
        facts = {"Scaling factor": test.scaling} if self.solution.is_scaled else {}
        return ChiSquareTest("Test of fit", test.scaled, int(test.df), facts)

    @property
    def fit_measures(self) -> "pd.Series[float]":
        """Measures of fit, under lavaan's names."""
        with single_threaded_blas():
            return pd.Series(self._criteria | self.solution.measures, dtype=np.float64)

    @property
    def loglik(self) -> float:
        """The log-likelihood of the observed cells."""
        return self.solution.loglik

    @property
    def casewise_loglik(self) -> "pd.Series[float]":
        """Each row's log-likelihood, times any weight. They sum to `loglik`."""
        data = self.data.in_memory("casewise_loglik")
        if self.solution.loss is not NormalLoss:
            raise OptionError(
                "casewise_loglik is known only for the normal likelihood at one level."
            )
        logliks = -(~np.isnan(data.values) @ np.log(data.scale))
        for number, group in enumerate(self.solution.optimum):
            members = np.arange(len(logliks))[self.model.rows_of(number)]
            rows = Rows.each(data.values[members])
            logliks[members[rows.source]] += complete(rows, group.normal).logliks
        if data.design.weights is not None:
            logliks *= data.design.weights
        return pd.Series(logliks, data.index, name="loglik")

    @property
    def nobs(self) -> int:
        """The number of rows with something observed."""
        return self.data.nobs

    @property
    def mean(self) -> "pd.Series[float]":
        """The means that the model implies; with groups, indexed by group and variable."""
        return self._by_group([mean.to_frame() for mean, _ in self._moments()])["mean"]

    @property
    def cov(self) -> pd.DataFrame:
        """The covariances that the model implies; with groups, one block of rows for each."""
        return self._by_group([cov for _, cov in self._moments()])

    @property
    def corr(self) -> pd.DataFrame:
        """The correlations that the model implies, laid out as `cov` is."""
        return self._by_group([correlations(cov) for _, cov in self._moments()])

    @property
    def se_source(self) -> str:
        """Where the standard errors come from."""
        return self.solution.se_source if self._sampling.draws is None else self._sampling.source

    def wald_test(self, hypothesis: Texts) -> RestrictionTest:
        """Test equations in the parameters, from the estimates and their covariance.

        Parameters
        ----------
        hypothesis : str or list of str
            Equations such as "a == b; a*b == 0", in labels, defined parameters, and parameters'
            names in backticks. A name alone, as in ["y~x", "a"], is tested against zero.

        Returns
        -------
        RestrictionTest
            With `statistic`, `df` and `pvalue`. `to_frame()` tests each equation alone.

        Examples
        --------
        >>> import mlmissing as mm
        >>> fit = mm.estimate(mm.example("airquality"), model="Ozone ~ a*Temp + b*Wind")
        >>> print(round(fit.wald_test("a == -b").pvalue, 2))
        0.13
        """
        names, sides, cov = contrasts(self, self.model.table, texts("hypothesis", hypothesis))
        k, df, errors = len(names), self._sampling.df, np.sqrt(np.diag(cov))
        if k > df:
            raise ModelError(f"The design's {df:g} degrees of freedom cannot test {k} equations.")
        alone = (sides / errors) ** 2
        columns = {"estimate": sides, "se": errors, "statistic": alone}
        return replace(
            self._tested(sides[None], cov[None]),
            title="Wald test",
            df_denom=df - k + 1,
            deflation=1 - (k - 1) / df,
            table=pd.DataFrame(columns | {"pvalue": f_tail(alone, 1, df)}, names),
        )

    def summary(self, *, whole: bool = False) -> Summary:
        """The fit and the parameters by kind; with `whole`, all measures and one full table."""
        notes = diagnostics.notes(self.data, self.model, self.solution)
        facts = summary.facts(self.data, self.model, self.solution, self._criteria)
        tables, parameters = {}, self.params.to_frame()
        try:
            facts |= summary.test_facts(self.test)
            notes += [summary.UNSCALED] * bool(np.isnan(self.test.statistic))
            if self.solution.df:
                measures = self.fit_measures
                tables["Fit indices"] = summary.indices(measures, notes)
                facts |= summary.residual_facts(measures)
        except MlmissingError as error:
            notes.append(error.message)
        try:
            parameters = self.to_frame().assign(std_all=self.standardized.params)
            facts["Standard errors"] = self.se_source
            notes += self._undefined_notes()
            if whole:
                parameters["fmi"] = self.fmi
                tables["Fit measures"] = self.fit_measures.to_frame("value")
        except MlmissingError as error:
            notes.append("Standard errors are not shown. " + error.message)
        tables |= summary.parameter_tables(self.model, parameters, whole)
        if len(rsquared := self.rsquared):
            tables["R-squared"] = rsquared.to_frame()
        return Summary(self.title, facts, tables, notes)

    @cached_property
    def _sampling(self) -> Sampling:
        with single_threaded_blas():
            return self.sampling()

    def _quantities_at(self, position: Position) -> derived.Quantities:
        return derived.unstandardised(position)

    @property
    def _fits(self) -> list[Self]:
        return [self]

    def _combined(self, estimates: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        return estimates[0], variances[0], np.array(self._score_df)

    def _tested(self, estimates: Floats, covariances: Floats) -> RestrictionTest:
        (sides,), (cov,) = estimates, covariances
        statistic = float(sides @ inverse(cov) @ sides)
        return RestrictionTest("", statistic, len(sides), df_denom=len(sides) * self._score_df)

    def _against(self, smaller: Self, ratios: Sequence[ChiSquare]) -> RestrictionTest:
        df = int(ratios[0].df)
        return RestrictionTest("", ratios[0].scaled, df, df_denom=df * self._score_df)

    @property
    def _score_df(self) -> float:
        return self.data.design.df if self.solution.robust else np.inf

    @property
    def _criteria(self) -> dict[str, float]:
        """The fit measures that need no other model: AIC, BIC and its sample-size adjustment."""
        n_free = self.model.table.n_free
        adjusted = n_free * np.log((self.nobs + 2) / 24) - 2 * self.loglik
        return information_criteria(self.loglik, n_free, self.nobs) | {"bic2": adjusted}

    def _moments(self) -> Iterator[tuple["pd.Series[float]", pd.DataFrame]]:
        """Each group's, in the user's units. They are NaN for a variable that it does not have."""
        names = pd.Index(self.data.names, tupleize_cols=False)
        for group, left_out in zip(self.solution.optimum, self.model.table.left_out, strict=True):
            scale = self.data.scale.copy()
            scale[left_out] = np.nan
            mean = pd.Series(self.data.center + scale * group.normal.mean, names, name="mean")
            yield mean, pd.DataFrame(group.normal.cov * np.outer(scale, scale), names, names)

    def _by_group(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        grouping = self.model.grouping
        return pd.concat(tables, keys=grouping.labels) if grouping else tables[0]
