"""An expression of modelled columns, evaluated on their numbers."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.data.columns import Column
from mlmissing.data.table import Table
from mlmissing.errors import OptionError
from mlmissing.notes import option
from mlmissing.regression.expressions import Expression, read_expression

NumbersOf: TypeAlias = Callable[[Hashable], Floats]
"""Gives a column's numbers by its name. Those of different columns broadcast."""


class Calculation(NamedTuple):
    """`columns` stand for those of the expression, and `levels` are those of a text result."""

    expression: Expression
    columns: tuple[Column, ...]
    levels: tuple[object, ...] = ()

    @classmethod
    def read(cls, text: str, table: Table, option_name: str) -> "Calculation":
        expression = read_expression(text, table.frame.columns)
        modelled = {column.name: column for column in table.columns}
        for name in expression.columns:
            if name not in modelled:
                reason = table.unmodelled.get(name, "left out")
                raise OptionError(
                    option(option_name) + f" uses {str(name)!r}, which is not modelled: {reason}."
                )
        if not expression.columns:
            raise OptionError(option(option_name) + f" has {text!r}, which uses no column.")
        return cls(expression, tuple(modelled[name] for name in expression.columns))

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def __call__(self, numbers_of: NumbersOf) -> Floats:
        """The result as numbers: 0 or 1 for a condition, and NaN where a column is missing."""
        numbers = [numbers_of(name) for name in self.names]
        cells = map(as_levels, self.columns, numbers)
        result = self.expression.evaluate(dict(zip(self.expression.columns, cells, strict=True)))
        if self.levels:
            result = np.select(
                [result == level for level in self.levels], range(len(self.levels)), -1
            )
        elif result.dtype.kind not in "biuf":
            raise OptionError(f"{self.expression.text!r} gives text where a number is needed.")
        result = result + sum(0.0 * each for each in numbers)
        return np.where(np.isfinite(result), result, np.nan)


def as_levels(column: Column, numbers: Floats) -> Floats:
    """A category's positions as its levels themselves."""
    if not column.levels:
        return numbers
    is_text = any(isinstance(level, str) for level in column.levels)
    levels = np.array(column.levels, dtype=object if is_text else np.float64)
    values: Floats = levels[np.nan_to_num(numbers).astype(int)]
    return values
