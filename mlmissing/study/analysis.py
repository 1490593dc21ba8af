"""The model that a study estimates, its true values, and how each kind of method estimates it."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlmissing.api.estimate import estimate
from mlmissing.arrays import Floats
from mlmissing.data.design import DesignError
from mlmissing.errors import ConvergenceError, OptionError, listing, suggestion
from mlmissing.inference.pooling import pool
from mlmissing.methods import Method
from mlmissing.notes import option
from mlmissing.results.coefficients import Coefficients
from mlmissing.sem.specification.model import columns_for
from mlmissing.sem.syntax.parser import parse
from mlmissing.study.competitors import Competitor
from mlmissing.study.population import rows_with

ESTIMATES = ["estimate", "se", "lower", "upper"]


@dataclass(frozen=True)
class Analysis:
    """With no model among the `keywords`, it is of the means and covariances."""

    estimator: str
    """The name of the estimator that fits complete and imputed data."""
    keywords: Mapping[str, Any]
    alpha: float
    truth: "pd.Series[float]"
    """Every free or defined parameter, in the population."""
    focus: list[str]
    """The parameters that methods are ranked on."""
    cluster: Hashable = False

    @classmethod
    def of(
        cls,
        population: pd.DataFrame,
        estimator: str,
        keywords: Mapping[str, Any],
        alpha: float,
        parameters: Sequence[str],
        cluster: Hashable = False,
    ) -> "Analysis":
        fit = estimate(population, estimator, cluster=cluster, **keywords)
        truth = fit.params[fit.bse > 0]
        focus = list(dict.fromkeys(_known(str(name), list(truth.index)) for name in parameters))
        focus = focus or _written(keywords.get("model"), list(truth.index))
        return cls(estimator, keywords, alpha, truth, focus, cluster)

    def of_complete(self, frames: Sequence[pd.DataFrame]) -> Floats:
        """Several imputations are pooled. One is taken for real data, as its users take it.

        Unlike `estimate` on imputations, this pools no test of fit, which costs more than the
        fits, and refuses no imputation, since a study is there to show what a bad one does.
        """
        fits = [
            estimate(frame, self.estimator, cluster=self.cluster, **self.keywords)
            for frame in frames
        ]
        return self._table(pool(fits) if len(fits) > 1 else fits[0])

    def of_incomplete(
        self, data: pd.DataFrame, competitor: Competitor, seed: np.random.SeedSequence
    ) -> Floats:
        try:
            return self._of_incomplete(data, competitor, seed)
        except DesignError:  # A study is there to show what ignoring the clusters does.
            ignoring = replace(competitor, options={**competitor.options, "cluster": False})
            return self._of_incomplete(data, ignoring, seed)

    def _of_incomplete(
        self, data: pd.DataFrame, competitor: Competitor, seed: np.random.SeedSequence
    ) -> Floats:
        method = competitor.method
        options = competitor.options_for(None if self.cluster is False else self.cluster)
        if "seed" in method.options:
            options["seed"] = int(seed.generate_state(1)[0])
        if not self.fits_only_moments(method):
            return self._table(estimate(data, method.name, **self.keywords, **options))
        if auxiliary := options.pop("auxiliary", None):
            needed = columns_for(parse(self.keywords["model"]), data.columns.tolist())
            options["columns"] = needed + np.atleast_1d(auxiliary).tolist()
        moments = estimate(data, method.name, **options)
        fit = estimate(rows_with(moments.mean, moments.cov), self.estimator, **self.keywords)
        return self._table(fit, with_errors=False)

    def fits_only_moments(self, method: Method) -> bool:
        """Whether an estimator takes no model, so that the model is fitted to its moments."""
        return "model" in self.keywords and "model" not in method.options

    def _table(self, fit: Coefficients, *, with_errors: bool = True) -> Floats:
        """Parameters × `ESTIMATES`."""
        params = fit.params
        table = np.full((len(params) + 1, len(ESTIMATES)), np.nan)
        table[:-1, 0] = params
        with suppress(OptionError):  # The method may have no standard errors.
            if with_errors:
                table[:-1, 1], table[:-1, 2:] = fit.bse, fit.conf_int(self.alpha)
        found = np.isfinite(table[params.index.get_indexer(pd.Index(self.focus)), 0])
        if lacking := [name for name, has in zip(self.focus, found, strict=True) if not has]:
            raise ConvergenceError(f"There is no estimate of {listing(lacking)}.")
        return table[params.index.get_indexer(self.truth.index)]


def _known(name: str, labels: list[str]) -> str:
    spellings = {label.replace(" ", ""): label for label in labels}
    written = name.replace(" ", "")
    for spelling in (written, "~~".join(reversed(written.split("~~")))):
        if spelling in spellings:
            return spellings[spelling]
    hint = suggestion(name, labels)
    raise OptionError(option("parameters") + f": no free parameter is {name!r}. {hint}")


def _written(model: str | None, labels: list[str]) -> list[str]:
    """The free parameters that the model's text states; with no model, the means."""
    if model is None:
        return [label for label in labels if label.endswith("~1")]
    syntax = parse(model)
    stated = {f"{term.lhs}{term.op}{term.rhs}" for term in syntax.terms}
    stated |= {definition.name for definition in syntax.definitions}
    return [label for label in labels if {label, label.rpartition("[")[0]} & stated] or labels
