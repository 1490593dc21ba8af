"""The test between two nested models."""

import numpy as np

from mlmissing.errors import ModelError, OptionError
from mlmissing.notes import mention
from mlmissing.results.tests import ChiSquareTest
from mlmissing.sem.result import ModelEstimate

ROUNDING = 1e-4


def lr_test(first: ModelEstimate, second: ModelEstimate) -> ChiSquareTest:
    """Test the constraints that one fit adds to the other, given in either order.

    Robust and two-stage fits get Satorra and Bentler's (2001) scaled difference.

    Parameters
    ----------
    first, second : ModelEstimate
        Nested models, fitted by one method to the same rows and variables. Fits that plainly are
        not nested are refused, but nothing proves that the others are.

    Returns
    -------
    ChiSquareTest
        With `statistic`, `df` and `pvalue`.

    Examples
    --------
    >>> import mlmissing as mm
    >>> data = mm.example("airquality")
    >>> larger = mm.estimate(data, model="Ozone ~ Wind + Temp")
    >>> mm.lr_test(larger, mm.estimate(data, model="Ozone ~ Wind + 0*Temp")).df
    1
    """
    _check_comparable(first, second)
    larger, smaller = sorted((first.solution, second.solution), key=lambda each: each.df)
    df = smaller.df - larger.df
    statistic = 2 * (larger.optimum.loglik - smaller.optimum.loglik)
    if df == 0 or statistic < -ROUNDING:
        why = "the one with fewer parameters fits better" if df else "they are the same size"
        raise ModelError(f"The models are not nested: {why}. Compare their AIC or BIC instead.")
    statistic = max(statistic, 0.0)
    if not larger.is_scaled:
        return ChiSquareTest("Likelihood-ratio test", statistic, df)
    scaling = (smaller.expected_statistic - larger.expected_statistic) / df
    if not scaling > 0:
        raise ModelError(
            f"The scaled difference is undefined: its scaling factor is {scaling:.3g}, as can "
            "happen in a small sample or with a model that fits badly. Test the parameters "
            "themselves, with ':='."
        )
    facts = {"Scaling factor": scaling}
    return ChiSquareTest("Scaled likelihood-ratio test", statistic / scaling, df, facts)


def _check_comparable(first: ModelEstimate, second: ModelEstimate) -> None:
    if not (isinstance(first, ModelEstimate) and isinstance(second, ModelEstimate)):
        raise OptionError(mention("lr_test compares two fits from mm.estimate with a {model}."))
    if first.data.design.names != second.data.design.names:
        raise ModelError(mention("The fits must have the same {weights}, {cluster} and {strata}."))
    solutions = first.solution, second.solution
    if len({(type(s), type(s.optimum.groups[0].loss), s.robust) for s in solutions}) > 1:
        both = mention("and both or neither {se}.", se="robust")
        raise ModelError("The fits must use the same method, " + both)
    if set(first.data.names) != set(second.data.names):
        raise ModelError(
            "The fits must have the same variables, auxiliary ones included. To drop a path, keep "
            "its variable and fix it at zero, as in 'y ~ x + 0*z'."
        )
    if _by_level(first) != _by_level(second):
        raise ModelError(
            "The fits must have the same variables at each level. To drop a variable's part at "
            "level 2, fix its variance there at zero, as in 'y ~~ 0*y'."
        )
    prints = _fingerprint(first), _fingerprint(second)
    if prints[0].shape != prints[1].shape or not np.allclose(*prints, rtol=1e-9, atol=1e-9):
        raise ModelError("The fits must be to the same rows, in the same groups.")


def _by_level(fit: ModelEstimate) -> list[set[str]]:
    return [set(block.roles.observed) for block in fit.model.table.groups[0]]


def _fingerprint(fit: ModelEstimate) -> np.ndarray:
    """Numbers that differ between datasets, but not between orders of rows, columns or groups."""
    order = np.argsort([str(name) for name in fit.data.names])
    parts = fit.model.split(fit.data)
    cubes = [part.cubes[order] for part in parts]
    sizes = [part.nobs for part in parts]
    return np.concatenate([np.sort(sizes), *np.sort(cubes, axis=0), fit.data.scale[order]])
