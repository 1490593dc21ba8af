"""From `se=` and the sampling design to a sampling covariance, for every estimator."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.data.dataset import Data
from mlmissing.data.design import SIMPLE, DesignError, SamplingDesign, ScoreSums
from mlmissing.errors import ConvergenceError, OptionError
from mlmissing.notes import mention, option
from mlmissing.options import Rule, Seed, seed_sequence
from mlmissing.parallel import map_threads

Errors: TypeAlias = Literal["information", "robust", "bootstrap"]
Several: TypeAlias = Annotated[int, Rule("a whole number of at least 2", lambda x: x >= 2)]
MOST_FAILURES = 0.05


class Sampling(NamedTuple):
    """The sampling covariance of standardised estimates.

    Attributes
    ----------
    cov : ndarray
        For moments it is that of `pack(mean, cov)`, and then of any further parameters.
    source : str
        A phrase that says where it came from, such as "observed information".
    draws : ndarray or None
        The estimates in each bootstrap sample, if that is the source.
    df : float
        The degrees of freedom of Wald statistics: the design's, or infinite if it has none.
    """

    cov: Floats
    source: str
    draws: Floats | None = None
    df: float = np.inf


def uses_sandwich(data: Data, se: Errors) -> bool:
    """Whether errors come from the sandwich. The information alone would ignore a design."""
    return se == "robust" or (se == "information" and not data.design.is_simple)


def sampling_covariance(
    data: Data,
    se: Errors,
    *,
    information: Callable[[], Floats] | None = None,
    influence: Callable[[], ScoreSums] | None = None,
    refit: Callable[[Floats], Floats] | None = None,
    replications: int = 1000,
    seed: Seed = None,
) -> Callable[[], Sampling]:
    """Choose the errors that `se` and the data's design call for, or refuse at once.

    Parameters
    ----------
    data : Data
        What was fitted, with its `design`.
    se : {"information", "robust", "bootstrap"}
        The user's choice.
    information : callable, optional
        Returns the inverse of the observed information.
    influence : callable, optional
        Returns the sums of each row's influence on the estimates, which for maximum likelihood
        is its score times the inverse information.
    refit : callable, optional
        Returns the estimates when the rows have the given weights in place of their own.
    replications, seed
        The number of bootstrap samples, and their seed.

    Returns
    -------
    callable
        It does the work when it is called, and returns a `Sampling`. It pickles if its parts do.
    """
    if se == "bootstrap" and refit:
        advice = mention("{se} also does without normality.", se="robust") if influence else ""
        shape = data.in_memory(option("se", se), advice).values.shape
        return partial(bootstrap, refit, shape, replications, seed_sequence(seed), data.design)
    if uses_sandwich(data, se) and influence:
        if not data.has_rows:
            data.in_memory(option("se", se))
        return partial(_sandwich, influence, data.design.df)
    if se == "information" and data.design.is_simple and information:
        return partial(_observed, information)
    problem = "This method cannot give " + option("se", se)
    if data.design.is_simple:
        raise OptionError(problem + ".")
    raise DesignError(problem + " for weighted or clustered rows.")


def _observed(information: Callable[[], Floats]) -> Sampling:
    return Sampling(information(), "observed information")


def _sandwich(influence: Callable[[], ScoreSums], df: float) -> Sampling:
    return Sampling(influence().covariance, "robust sandwich", df=df)


def bootstrap(
    statistic: Callable[[Floats], Floats],
    shape: tuple[int, ...],
    replications: int,
    seed: np.random.SeedSequence,
    design: SamplingDesign = SIMPLE,
) -> Sampling:
    """The covariance of `statistic(row weights)` over resamples of a table of this `shape`.

    It draws `replications` samples from `seed`, by the `design`'s clusters if it has any, and
    raises `ConvergenceError` if the statistic does so on over 5% of them.
    """

    def replicate(number: int) -> Floats | ConvergenceError:
        stream = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, number))
        try:
            return statistic(design.resample(shape[0], np.random.default_rng(stream)))
        except ConvergenceError as error:
            return error

    large = shape[0] * shape[1] > 20_000
    outcomes = map_threads(replicate, range(replications), "Bootstrap", worthwhile=large)
    failures = [outcome for outcome in outcomes if isinstance(outcome, ConvergenceError)]
    if len(failures) > MOST_FAILURES * replications:
        raise ConvergenceError(
            f"The fit failed on {len(failures)} of {replications} bootstrap samples, so the rest "
            "would understate the uncertainty. The first failure: " + failures[0].message
        )
    draws = np.array([outcome for outcome in outcomes if isinstance(outcome, np.ndarray)])
    failed = f" ({len(failures)} more failed)" if failures else ""
    source = f"{len(draws):,} bootstrap samples{failed}, seed {seed.entropy}"
    return Sampling(np.atleast_2d(np.cov(draws, rowvar=False)), source, draws, design.df)
