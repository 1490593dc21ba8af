"""What other libraries' fitted models report, read without importing those libraries.

Their results share few conventions. Each exception here was checked against the library's source.
"""

import math
import re
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlmissing.errors import MlmissingError, PoolingError

_RATIOS = (
    "As in statsmodels' `params`, the variances and covariances of random effects are given as "
    "ratios to the residual variance."
)


class Reported(NamedTuple):
    """One analysis of one imputation, not yet checked.

    Attributes
    ----------
    estimates, cov
        The estimates, and their covariance matrix or only their variances.
    df
        The complete-data degrees of freedom.
    not_slopes
        The positions of thresholds, dispersions, variances and unusually named intercepts.
    rank
        How many coefficients the model found estimable, if it says.
    """

    estimates: Any
    cov: Any
    df: float = math.inf
    not_slopes: Collection[int] = ()
    converged: bool = True
    rank: float | None = None
    notes: tuple[str, ...] = ()


def is_intercept(name: Hashable) -> bool:
    """Whether this is an intercept's usual name, perhaps within one equation of several."""
    return bool(re.fullmatch(r"(.*~)?([Ii]ntercept|const)(\[.*\])?", str(name)))


def reported_by(result: Any, number: int) -> Reported:
    """Read a result of statsmodels, lifelines or linearmodels, or one like statsmodels'."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(result).__mro__}
    try:
        if "lifelines" in libraries:
            return _lifelines(result)
        return _linearmodels(result) if "linearmodels" in libraries else _statsmodels(result)
    except MlmissingError:
        raise
    except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
        raise PoolingError(
            f"Result {number} is a {type(result).__name__}, which does not give one set of "
            f"estimates with their covariances ({error}). Pool one fitted model per imputation, "
            "such as smf.ols(formula, frame).fit(), or give plain numbers as "
            "pool(estimates, covariances)."
        ) from error


def kinds_of(thing: object) -> set[str]:
    return {kind.__name__ for kind in type(thing).__mro__}


def _cluster_df(clusters: Any) -> float:
    """One less than the number of clusters, or of the fewer clusters if they are two-way."""
    return math.inf if clusters is None else float(pd.DataFrame(clusters).nunique().min() - 1)


def _statsmodels(result: Any) -> Reported:
    estimates, cov = result.params, result.cov_params()
    model = getattr(result, "model", None)
    kinds, data = kinds_of(model), getattr(model, "data", None)
    names = getattr(model, "exog_names", None)
    if np.ndim(estimates) == 2:
        estimates, cov = _equations(result, cov, names, by_row="VAR" in kinds)
    elif isinstance(estimates, np.ndarray):
        for labels in (names, getattr(data, "param_names", None), getattr(model, "names", None)):
            if labels is not None and len(labels) == len(estimates):
                estimates, cov = pd.Series(estimates, labels), np.asarray(cov)
                break
    if hasattr(result, "results_constrained") and hasattr(result, "constraints"):
        estimates, cov = _without_rounding(estimates, cov, *result.constraints.tuple)
    return Reported(
        estimates,
        cov,
        _statsmodels_df(result, model, kinds),
        _not_slopes(model, kinds, pd.Series(estimates).index, np.shape(result.params)),
        _has_converged(getattr(result, "results_constrained", result), kinds),
        result.df_model if kinds & {"RegressionModel", "GLM"} and "GLMGam" not in kinds else None,
        (_RATIOS,) * ("MixedLM" in kinds),
    )


def _equations(result: Any, cov: Any, names: Any, by_row: bool) -> tuple[Any, Any]:
    """A table with a column for each equation, as one vector labelled `equation~term`."""
    table = pd.DataFrame(result.params)
    if by_row:  # VAR's covariances run along the table's rows, and the others' down its columns.
        order = np.arange(table.size).reshape(table.shape).ravel(order="F")
        equations, cov = result.names, np.asarray(cov)[np.ix_(order, order)]
    else:
        labelled = isinstance(cov, pd.DataFrame)
        equations = cov.index.unique(0) if labelled else range(1, table.shape[1] + 1)
    labels = [f"{equation}~{name}" for equation in equations for name in names or table.index]
    return pd.Series(table.to_numpy().ravel(order="F"), labels), np.asarray(cov)


def _without_rounding(estimates: Any, cov: Any, matrix: Any, values: Any) -> tuple[Any, Any]:
    """Make exact the parameters that constraints fix, whose errors would be rounding noise."""
    inverse = np.linalg.pinv(matrix)
    free = np.diag(inverse @ matrix) < 1 - 1e-12
    exact = pd.Series(estimates).where(free, inverse @ np.ravel(values))
    return exact, np.asarray(cov) * np.outer(free, free)


def _statsmodels_df(result: Any, model: Any, kinds: set[str]) -> float:
    if "PHReg" in kinds:  # A Cox model's information is in its events, as mice has it too.
        return min(_event_df(model.status, result.params), _cluster_df(model.groups))
    if "ConditionalLogit" in kinds:
        return _event_df(model.endog, result.params)
    if kinds & {"GEE", "QIF"}:
        return len(model.group_labels if "GEE" in kinds else model.group_names) - 1.0
    # With clustered errors, statsmodels counts the clusters in the first of these.
    df = getattr(result, "df_resid_inference", getattr(result, "df_resid", None))
    return math.inf if df is None or np.isnan(df) else float(df)


def _event_df(events: Any, estimates: Any) -> float:
    return max(float(np.count_nonzero(events)) - len(estimates), 1.0)


def _not_slopes(model: Any, kinds: set[str], labels: Any, shape: tuple[int, ...]) -> list[int]:
    size = len(labels)
    if "TimeSeriesModel" in kinds and "RecursiveLS" not in kinds:
        # The others mix coefficients with variances and transitions, each in its own way.
        return [] if kinds & {"AutoReg", "VAR"} else list(range(size))
    first, last = 0, size - getattr(model, "k_extra", 0)
    if kinds & {"GenericZeroInflated", "HurdleCountModel"}:  # The model of the zeros comes first.
        counts = model.model_main if "GenericZeroInflated" in kinds else model.model2
        zeros = {"inflate_const", "inflate_Intercept", "zm_const", "zm_Intercept", "zm_alpha"}
        return [at for at in range(size) if labels[at] in zeros or at >= size - counts.k_extra]
    if "OrdinalGEE" in kinds:
        first = len(model.endog_values) - 1
    elif "BetaModel" in kinds:
        last = size - model.exog_precision.shape[1]
    elif kinds & {"MixedLM", "_BayesMixedGLM", "ProcessMLE"}:
        last = next(getattr(model, k) for k in ("k_fe", "k_fep", "k_exog") if hasattr(model, k))
    constant = getattr(getattr(model, "data", None), "const_idx", None)
    return [at for at in range(size) if not first <= at < last or at % shape[0] == constant]


def _has_converged(result: Any, kinds: set[str]) -> bool:
    if "GLSAR" in kinds:  # Feasible least squares is an estimator after any number of steps.
        return True
    # These two keep their steps but no verdict. Each is held to its own default tolerance, or
    # else, since a user may have set another, to a last step that is negligible.
    if "QuantReg" in kinds:
        path = result.history["params"]
        return _has_settled(path, np.fmax(1e-6, 1e-4 * result.bse))
    if "RLM" in kinds:
        paths, watched = result.fit_history, result.fit_options["conv"]
        own = paths[{"dev": "deviance", "coefs": "params"}.get(watched, watched)]
        return _has_settled(own, 1e-8) or _has_settled(paths["params"], 1e-4 * result.bse)
    if kinds & {"PHReg", "ConditionalLogit", "ConditionalPoisson"}:  # These keep no steps either.
        score = result.model.score(np.asarray(result.params))
        return not score @ np.asarray(result.cov_params()) @ score > 0.01**2
    record = getattr(result, "mle_retvals", None) or getattr(result, "optim_retvals", None)
    record = record if isinstance(record, Mapping) else {}
    # A hurdle model has a list of verdicts, one for each of its parts.
    verdicts = [
        getattr(result, "converged", True),
        record.get("converged", record.get("success", 1)),
    ]
    return all(map(np.all, verdicts))


def _has_settled(path: list[Any], tolerance: Any) -> bool:
    return len(path) > 1 and bool(np.all(np.abs(path[-1] - path[-2]) <= tolerance))


def _lifelines(fitter: Any) -> Reported:
    estimates, not_slopes = fitter.params_, []
    if isinstance(estimates.index, pd.MultiIndex):
        main = getattr(fitter, "_primary_parameter_name", None)
        not_slopes = [
            at for at, (part, _) in enumerate(estimates.index) if main not in (None, part)
        ]
        estimates = estimates.set_axis([f"{part}~{name}" for part, name in estimates.index])
    elif "ParametricUnivariateFitter" in kinds_of(fitter):
        not_slopes = list(range(len(estimates)))
    clusters = getattr(fitter, "_clusters", None)
    # `variance_matrix_` is never the robust one, of which only the errors are kept.
    is_robust = getattr(fitter, "robust", False) or clusters is not None
    cov = fitter.standard_errors_**2 if is_robust else fitter.variance_matrix_
    df: float = len(fitter.event_observed) - len(estimates)
    if kinds_of(fitter) & {"CoxPHFitter", "CoxTimeVaryingFitter"}:
        df = min(_event_df(fitter.event_observed, estimates), _cluster_df(clusters))
    return Reported(estimates, np.asarray(cov), df, not_slopes)


def _linearmodels(result: Any) -> Reported:
    equations = list(result.equations.values()) if hasattr(result, "equations") else [result]
    names = [name for equation in equations for name in equation.params.index]
    if hasattr(result, "cov_config"):
        clusters = result.cov_config.get("clusters")
    else:  # A panel's result keeps its clusters only within its estimator of the covariance.
        clusters = getattr(result._deferred_cov.__self__, "_clusters", None)
    df = min(_cluster_df(clusters), *(equation.df_resid for equation in equations))
    intercepts = [at for at, name in enumerate(names) if is_intercept(name)]
    return Reported(result.params, result.cov, df, intercepts)
