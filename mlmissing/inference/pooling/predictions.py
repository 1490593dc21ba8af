"""Predictions and average marginal effects: worked out in each imputation, and then pooled."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats
from mlmissing.data.design import NUMBERS_AT_ONCE
from mlmissing.data.frames import as_frame, find_columns
from mlmissing.errors import DataError, OptionError, listing
from mlmissing.inference.pooling.analyses import Analyses
from mlmissing.inference.pooling.hypotheses import terms_in
from mlmissing.inference.pooling.rules import Rules
from mlmissing.notes import mention, option, remedy
from mlmissing.regression.columns import complete_rows
from mlmissing.regression.fit import Regression
from mlmissing.regression.likelihoods import Likelihood, Response

_NEW = "the new rows"


def predict(
    regression: Regression, analyses: Analyses, new_rows: Any, times: Any, alpha: float
) -> pd.DataFrame:
    """Pool on a scale without bounds, where estimates are nearest to normal, and transform back."""
    from scipy.special import expit, logit

    formula, family = regression.formula, regression.family
    frame = as_frame(new_rows)
    needed = [*dict.fromkeys([*(c for t in formula.terms for c in t.columns), *formula.strata])]
    find_columns(frame, needed, "The formula")
    rows, kept = complete_rows(frame, needed)
    x, offset = regression.builder.predictors(rows, _NEW)
    x = x[:, regression.first :]
    fits = list(zip(analyses.estimates, analyses.covariances, strict=True))
    inner: pd.Index[Any] | None = None
    if formula.survival:
        inner = pd.Index(_checked_times(regression, times), name="time")
        each = list(_log_hazards(regression, fits, rows, x, offset, inner.to_numpy(float)))

        def back(logs: Floats) -> tuple[Floats, Floats]:
            return np.exp(-np.exp(logs)), np.exp(logs - np.exp(logs))

    elif times is not None:
        raise OptionError(mention("{times} goes with a Cox model."))
    elif family.has_levels:
        inner = pd.Index(regression.levels, name=formula.outcome.name)
        model, each = family.likelihood(regression.matrix(0).response), []
        for params, cov in fits:
            chances, slopes = model.means(x, offset, params)
            chances = chances.clip(1e-150, 1 - 1e-16).ravel()
            variances = _variances(slopes.reshape(len(chances), -1), cov)
            each.append((logit(chances), variances / (chances * (1 - chances)) ** 2))

        def back(logs: Floats) -> tuple[Floats, Floats]:
            return expit(logs), expit(logs) * expit(-logs)

    else:
        each = [(x @ params + offset, _variances(x, cov)) for params, cov in fits]
        back = family.likelihood(regression.matrix(0).response).inverse_link  # type: ignore[attr-defined]
    estimates, variances = np.stack(each, axis=1)
    rules = Rules.of(estimates, variances, analyses.df_complete)
    error = np.sqrt(rules.total)
    with np.errstate(all="ignore"):
        estimate, slope = back(rules.estimate)
        limits = [
            back(rules.estimate + s * error * rules.critical_value(alpha))[0] for s in (-1, 1)
        ]
    if family.link.startswith("inverse"):  # Where the index reaches 0, the mean has no bound.
        estimate = np.where(rules.estimate > 0, estimate, np.nan)
        limits[0] = np.where(limits[0] > 0, limits[0], np.inf)
    columns = [estimate, np.abs(slope) * error, np.minimum(*limits), np.maximum(*limits)]
    width = 1 if inner is None else len(inner)
    table = np.full((len(frame) * width, 6), np.nan)
    table[kept.repeat(width)] = np.column_stack([*columns, rules.df, rules.fmi])
    table[np.isnan(table[:, 0])] = np.nan
    result = pd.DataFrame(
        table, frame.index.repeat(width), ["estimate", "se", "lower", "upper", "df", "fmi"]
    )
    if inner is None:
        return result
    return result.set_index(inner[np.tile(np.arange(width), len(frame))], append=True)


def _variances(slopes: Floats, cov: Floats) -> Floats:
    return np.asarray(((slopes @ cov) * slopes).sum(axis=1))


def _checked_times(regression: Regression, times: Any) -> Floats:
    if regression.is_robust:
        raise OptionError(
            "Survival cannot be predicted under a sampling design or robust errors, which the "
            "error of the baseline hazard would ignore."
        )
    observed = regression.matrix(0).response.values
    try:
        values = np.asarray(times, dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.array([])
    if not (len(values) and np.isfinite(values).all()):
        raise OptionError(
            "A Cox model predicts the chance of having had no event by some times."
            + remedy(
                "Give them as numbers: {times}.", times=[float(f"{np.median(observed) / 2:.2g}")]
            )
        )
    if values.max() > observed.max():
        raise OptionError(
            option("times")
            + f" goes beyond {observed.max():g}, the longest that a row was followed."
        )
    return values


def _log_hazards(
    regression: Regression,
    fits: Sequence[tuple[Floats, Floats]],
    rows: pd.DataFrame,
    x: Floats,
    offset: Floats,
    times: Floats,
) -> Iterator[tuple[Floats, Floats]]:
    """In each table, the log cumulative hazard of each row at each time, and its variance."""
    from mlmissing.regression.likelihoods.cox import Cox

    strata, each_time = list(regression.formula.strata), np.arange(len(x)).repeat(len(times))
    for number, (params, cov) in enumerate(fits):
        matrix, groups = regression.matrix(number), None
        if strata:  # They are numbered in the order in which they appear.
            known = pd.MultiIndex.from_frame(regression.frames[number][strata]).unique()
            groups = known.get_indexer(pd.MultiIndex.from_frame(rows[strata]))[each_time]
            if (groups < 0).any():
                raise DataError(f"The new rows have a stratum of {listing(strata)} that is new.")
        new = Response(np.tile(times, len(x)), offset[each_time], groups=groups)
        old, centre = matrix.predictors[:, 1:], matrix.predictors[:, 1:].mean(axis=0)
        hazards, variances = Cox(matrix.response).cumulative_hazard(
            old - centre, params, cov, x[each_time] - centre, new
        )
        hazards = hazards.clip(min=1e-150)  # Before the first event, survival is 1 exactly.
        yield np.log(hazards), variances / hazards**2


def margins(regression: Regression, analyses: Analyses) -> tuple[Analyses, list[Hashable]]:
    """Each predictor's average effect on the mean, and the columns that have no such effect."""
    formula, builder = regression.formula, regression.builder
    if formula.survival:
        raise OptionError(
            "A Cox model has no mean for a predictor to move. Use ratios(), or predict() for "
            "the chance of survival."
        )
    terms = [term for term in formula.terms if term.factors[0].function != "offset"]
    changes: dict[str, tuple[Hashable, Any, Any]] = {}
    left_out = []
    for name in dict.fromkeys(column for term in terms for column in term.columns):
        levels = builder.levels_of(name)
        if not levels and all(frame[name].isin([0, 1]).all() for frame in regression.frames):
            changes[str(name)] = name, 0, 1
        elif levels:
            changes |= {f"{name}[T.{level}]": (name, levels[0], level) for level in levels[1:]}
        elif builder.is_smooth_in(name):
            changes[str(name)] = name, None, None
        else:
            left_out.append(name)
    if not changes:
        raise OptionError(
            "No predictor is a category or enters smoothly, so there is no marginal effect. "
            "Compare chosen values with predict()."
        )
    model = regression.family.likelihood(regression.matrix(0).response)
    estimates, covariances = [], []
    for number, cov in enumerate(analyses.covariances):
        params = analyses.estimates[number]
        effects = [_effect(regression, model, number, params, *each) for each in changes.values()]
        both = np.stack(effects, axis=1).reshape(-1, 1 + len(params))
        estimates.append(both[:, 0])
        covariances.append(both[:, 1:] @ cov @ both[:, 1:].T)
    prefixes = (
        [f"{level}~" for level in regression.levels] if regression.family.has_levels else [""]
    )
    labels = tuple(prefix + label for prefix in prefixes for label in changes)
    # The changes in the levels' chances add up to 0, so the first level's follow from the rest.
    slopes = range(len(changes) * regression.family.has_levels, len(labels))
    pooled = np.array(estimates), np.array(covariances), analyses.df_complete
    return Analyses(labels, terms_in(labels), *pooled, slopes), left_out


def _effect(
    regression: Regression,
    model: Likelihood,
    number: int,
    params: Floats,
    name: Hashable,
    before: Any,
    after: Any,
) -> Floats:
    """The mean change from `before` to `after`, or else the mean slope, and then its gradient."""
    frame, weights = regression.frames[number], regression.designs[number].weights
    shares = np.full(len(frame), 1 / len(frame)) if weights is None else weights / weights.sum()
    if before is None:
        values = frame[name].to_numpy(float)
        # The step must not cross 0, where a log or a root ends.
        reach = np.where(values == 0, np.inf, 10 * np.abs(values))
        step = 1e-5 * np.minimum(values.std() or 1, reach)
        before, after = values - step, values + step
        shares = shares / (after - before)
    ends = []
    for value in (before, after):
        changed = frame.copy(deep=False)
        changed[name] = value
        where = f"{regression.where(number)} with {name!r} moved for its marginal effect"
        ends.append(regression.builder.predictors(changed, where))
    total: Any = 0
    size = NUMBERS_AT_ONCE // (len(params) * max(len(regression.levels), 1)) + 1
    for start in range(0, len(frame), size):
        part = slice(start, start + size)
        low, high = (
            np.dstack(model.means(x[part, regression.first :], offset[part], params))
            for x, offset in ends
        )
        total += np.tensordot(shares[part], high - low, 1)
    return np.asarray(total)
