"""One replication: a sample, its deletions under each condition, and every method on each."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mlmissing.api.impute import impute
from mlmissing.arrays import Bools, Floats
from mlmissing.errors import MlmissingError, OptionError, advising_only
from mlmissing.parallel import single_threaded_blas, threads
from mlmissing.registry import registry
from mlmissing.study.amputation.ampute import Condition
from mlmissing.study.amputation.intact import IntactTable
from mlmissing.study.competitors import Competitor, accepted_options
from mlmissing.study.definition import COMPLETE, Study
from mlmissing.study.recovery import score

# The registry and BLAS's thread count belong to the process, and a Dask worker may have threads.
_ONE_AT_A_TIME = threading.RLock()

Outcome: TypeAlias = tuple[float, Floats | None, Floats | None]
"""A run's seconds, recovery scores and estimates."""


class Run(NamedTuple):
    """One method under one condition. If it failed, it has an `error` and no scores."""

    condition: str
    method: str
    seconds: float
    scores: Floats | None = None
    estimates: Floats | None = None
    error: str = ""


class Amputated(NamedTuple):
    intact: IntactTable
    deleted: Bools
    frame: pd.DataFrame


def replicate(study: Study, number: int) -> tuple[int, list[Run]]:
    methods = [competitor.method for competitor in study.competitors]
    with _ONE_AT_A_TIME, registry().including(methods), threads(1), single_threaded_blas():
        return number, list(_runs(study, number))


def _runs(study: Study, number: int) -> Iterator[Run]:
    analysis, rows = study.analysis, study.stream(number, "rows")
    whole = study.source.for_recovery(rows)
    fresh = study.source.for_inference(whole, rows) if analysis else whole
    if analysis:
        reference = _attempt(COMPLETE, partial(_timed, analysis.of_complete, [fresh.frame]), number)
    for condition in study.conditions:
        recovered = inferred = _amputated(whole, condition, study.stream(number, condition.label))
        if fresh is not whole:
            inferred = _amputated(fresh, condition, study.stream(number, condition.label, "fresh"))
        if analysis:
            yield reference._replace(condition=condition.label)
        for competitor in study.competitors:
            seed = study.stream(number, condition.label, "method", competitor.label)
            task = partial(_imputing, study, competitor, seed, recovered, inferred)
            if analysis and not competitor.imputes:
                task = partial(_timed, analysis.of_incomplete, inferred.frame, competitor, seed)
            # An option given to the study reaches only the methods that lack their own.
            with advising_only(accepted_options(competitor.method) - set(competitor.options)):
                run = _attempt(competitor.label, task, number)
            yield run._replace(condition=condition.label)


def _amputated(
    intact: IntactTable, condition: Condition, seed: np.random.SeedSequence
) -> Amputated:
    deleted = condition.delete(intact, np.random.default_rng(seed))
    return Amputated(intact, deleted, intact.without(deleted))


def _attempt(label: str, task: Callable[[], Outcome], number: int) -> Run:
    started = time.perf_counter()
    try:
        return Run("", label, *task())
    except Exception as error:
        if isinstance(error, OptionError) and number == 0:  # It would fail every time.
            raise OptionError(f"{label}: " + error.message) from error
        kind = "" if isinstance(error, MlmissingError) else f"{type(error).__name__}: "
        reason = f"{kind}{error}" or type(error).__name__
        return Run("", label, time.perf_counter() - started, error=reason)


def _timed(analyse: Callable[..., Floats], *arguments: object) -> Outcome:
    started = time.perf_counter()
    estimates = analyse(*arguments)
    return time.perf_counter() - started, None, estimates


def _imputing(
    study: Study,
    competitor: Competitor,
    seed: np.random.SeedSequence,
    recovered: Amputated,
    inferred: Amputated,
) -> Outcome:
    # A deleted cell is always wanted, even if it looks like a skipped question.
    options = {"where": True, **competitor.options_for(study.source.cluster), "seed": seed}
    started = time.perf_counter()
    imputations = impute(inferred.frame, competitor.method.name, **options)
    estimates = study.analysis.of_complete(imputations) if study.analysis else None
    seconds = time.perf_counter() - started
    if recovered is not inferred:
        imputations = impute(recovered.frame, competitor.method.name, **options)
    return seconds, score(recovered.intact, recovered.deleted, imputations), estimates
