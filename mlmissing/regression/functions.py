"""Every operator and function that an expression or a formula may use. Nothing else can run.

Arithmetic is in floats: a true comparison counts as 1, and no power or product can grow without
end, as Python's integers and strings can.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats

Function = Callable[..., Any]


def numbers(value: Any) -> Floats:
    """A number or a column of numbers, as floats."""
    dtype = getattr(value, "dtype", None)
    if not (isinstance(value, int | float) or (dtype is not None and dtype.kind in "biuf")):
        raise TypeError("only numbers can be used in arithmetic, not text, categories or lists")
    return np.asarray(value, dtype=float)


def _elementwise(function: np.ufunc, *values: Any) -> Any:
    # NumPy would take one more argument as the array to write to.
    if len(values) != function.nin:
        raise TypeError(f"{function.__name__} takes {function.nin} argument(s)")
    return function(*map(numbers, values))


def _single(value: Any) -> Any:
    if isinstance(value, list):
        raise TypeError("a list can only follow 'in'")
    return value


def _compare(relation: Function, left: Any, right: Any) -> Any:
    """As in pandas, a hole differs from everything, and is neither less nor more."""
    sides = _single(left), _single(right)
    if not any(isinstance(side, np.ndarray) and side.dtype == object for side in sides):
        return relation(left, right)
    left, right = np.broadcast_arrays(*(np.asarray(side, dtype=object) for side in sides))
    known = pd.notna(left) & pd.notna(right)
    result = np.full(left.shape, relation is operator.ne)
    result[known] = relation(left[known], right[known])
    return result


def _isin(value: Any, choices: Any) -> Any:
    if not isinstance(choices, list):
        raise TypeError("'in' needs a list, such as [1, 2]")
    found = np.zeros(np.shape(_single(value)), dtype=bool)
    for choice in choices:
        found = found | np.asarray(_compare(operator.eq, value, choice))
    return found


def _is_true(value: Any) -> Any:
    return np.abs(numbers(value)) > 0


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    choices = [np.asarray(_single(each)) for each in (then, otherwise)]
    # Beside text, NumPy would turn a number or a hole into text too.
    choices = [each.astype(object) if each.dtype.kind == "U" else each for each in choices]
    return np.where(_is_true(condition), *choices)


def _clip(value: Any, lower: Any = None, upper: Any = None) -> Any:
    lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
    return np.clip(numbers(value), numbers(lower), numbers(upper))


def _astype(value: Any, kind: str) -> Any:
    if kind not in ("int", "float"):
        raise TypeError("astype takes int or float")
    return np.trunc(numbers(value)) if kind == "int" else numbers(value)


_ELEMENTWISE = """
    abs absolute fabs sign negative positive reciprocal square sqrt cbrt exp exp2 expm1
    log log1p log2 log10 logaddexp logaddexp2 floor ceil rint trunc
    sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
    asin acos atan atan2 asinh acosh atanh hypot degrees radians deg2rad rad2deg
    add subtract multiply divide true_divide floor_divide mod fmod remainder power pow float_power
    minimum maximum fmin fmax copysign heaviside isnan isinf isfinite
    logical_and logical_or logical_xor logical_not
    equal not_equal less less_equal greater greater_equal
"""
FUNCTIONS: dict[str, Function] = {
    **{name: partial(_elementwise, getattr(np, name)) for name in _ELEMENTWISE.split()},
    "where": _where,
    "clip": _clip,
    **dict.fromkeys(["round", "around"], lambda x, decimals=0: np.round(numbers(x), decimals)),
    "nan_to_num": lambda value, *, nan=0: np.nan_to_num(numbers(value), nan=nan),
    "interp": lambda value, xp, fp: np.interp(numbers(value), xp, fp),
    "digitize": lambda value, bins, right=False: np.digitize(numbers(value), bins, right),
    "between": lambda value, low, high: (
        _compare(operator.ge, value, low) & _compare(operator.le, value, high)
    ),
    "isin": _isin,
    "isna": lambda value: pd.isna(_single(value)),
    "notna": lambda value: pd.notna(_single(value)),
    "fillna": lambda value, other: _where(pd.isna(_single(value)), other, value),
    "astype": _astype,
}
"""Functions of one row's values. Each can be written `f(a)`, `np.f(a)` or `a.f()`."""

OPERATORS: dict[str, Function] = {
    "Add": FUNCTIONS["add"],
    "Sub": FUNCTIONS["subtract"],
    "Mult": FUNCTIONS["multiply"],
    "Div": FUNCTIONS["divide"],
    "FloorDiv": FUNCTIONS["floor_divide"],
    "Mod": FUNCTIONS["mod"],
    "Pow": lambda base, power: numbers(base) ** numbers(power),
    "UAdd": FUNCTIONS["positive"],
    "USub": FUNCTIONS["negative"],
    "Eq": partial(_compare, operator.eq),
    "NotEq": partial(_compare, operator.ne),
    "Lt": partial(_compare, operator.lt),
    "LtE": partial(_compare, operator.le),
    "Gt": partial(_compare, operator.gt),
    "GtE": partial(_compare, operator.ge),
    "In": _isin,
    "NotIn": lambda value, choices: ~_isin(value, choices),
    "And": lambda *values: np.all(np.broadcast_arrays(*map(_is_true, values)), axis=0),
    "Or": lambda *values: np.any(np.broadcast_arrays(*map(_is_true, values)), axis=0),
    "Not": lambda value: numbers(value) == 0,
    "Invert": lambda value: numbers(value) == 0,
    "IfExp": _where,
    "List": lambda *items: list(items),
}
"""Python's operators, under the names that its `ast` module gives them."""

_JUMPS = """
    Eq NotEq Lt LtE Gt GtE In NotIn Not Invert Mod FloorDiv sign floor ceil rint trunc round around
    floor_divide mod fmod remainder heaviside digitize between isin astype cumsum
    equal not_equal less less_equal greater greater_equal
"""
JUMPS = set(_JUMPS.split())
"""Those that have no derivative, or none that tells how their value changes."""


def _summary(name: str, value: Any, *args: Any, **options: Any) -> Any:
    if len(args) > name.endswith(("quantile", "percentile")) or options.keys() - {"q", "ddof"}:
        raise TypeError(f"{name} takes one column")
    result = getattr(np, name)(numbers(value), *args, **options)
    return result.ravel() if result.ndim else result


_SUMMARIES = ("mean", "median", "std", "var", "min", "max", "sum", "quantile", "percentile")
SUMMARIES: dict[str, Function] = {
    **{name: partial(_summary, name) for name in (*_SUMMARIES, "average", "ptp", "cumsum")},
    **{f"nan{name}": partial(_summary, name) for name in _SUMMARIES},
    # As methods, these are pandas' own, which divide by n - 1.
    ".std": partial(_summary, "std", ddof=1),
    ".var": partial(_summary, "var", ddof=1),
}
"""Functions of a whole column, which only a formula takes."""

CONSTANTS = {"pi": np.pi, "e": np.e, "inf": np.inf, "nan": np.nan}
"""What can follow `np.` without brackets."""
