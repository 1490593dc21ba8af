"""Cell values that a user names, as in `na_values`. They mean the same in a file and a frame."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

Value = str | float
Values = Value | Iterable[Value] | Mapping[str, Value | Iterable[Value]]
EVERY_COLUMN = "*"
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", ".", "?", "null", "#n/a", "#null!", "<na>"})
"""These need no naming in a file, or among the numbers of a frame's column."""


class NamedValues(NamedTuple):
    """Values for all columns or for some. Case and surrounding spaces do not count."""

    by_column: dict[str, list[Any]]

    @classmethod
    def of(cls, values: Values | None) -> Self:
        given = values if isinstance(values, Mapping) else {EVERY_COLUMN: values}
        return cls({str(name): as_list(each) for name, each in given.items() if each is not None})

    @property
    def columns(self) -> list[str]:
        return [name for name in self.by_column if name != EVERY_COLUMN]

    def words(self, column: object) -> set[str]:
        """A column's values in lower case, with numbers also in their shortest spelling."""
        given = self.by_column.get(EVERY_COLUMN, []) + self.by_column.get(str(column), [])
        return {word for value in given for word in (str(value).strip().lower(), _plain(value))}

    def numbers(self, column: object) -> list[float]:
        numbers = []
        for word in self.words(column):
            with suppress(ValueError):
                numbers.append(float(word))
        return in_both_precisions(numbers)

    def adding(self, more: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        """The keyword's value that names these values as well."""
        return self.by_column | {n: self.by_column.get(n, []) + more[n] for n in more}

    def blanked(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with these values missing. The frame that was given does not change."""
        result = frame.copy(deep=False) if self.by_column else frame
        for name in filter(self.words, frame.columns):
            cells = frame[name]
            codes = self.numbers(name) if cells.dtype.kind in "iuf" else self._among(cells)
            if isinstance(cells.dtype, pd.CategoricalDtype):
                result[name] = cells.cat.remove_categories(codes)
            elif codes and (coded := cells.isin(codes)).any():
                result[name] = cells.mask(coded)
        return result

    def _among(self, cells: "pd.Series[Any]") -> list[Any]:
        words = self.words(cells.name)
        try:
            return [value for value in cells.dropna().unique().tolist() if _plain(value) in words]
        except (TypeError, NotImplementedError):  # The cells hold lists.
            return []


def in_both_precisions(codes: list[float]) -> list[float]:
    """Stata's default type holds 99.9 as the nearest 32-bit number."""
    return codes + [float(np.float32(code)) for code in codes if abs(code) < 1e4]


def as_list(given: Any) -> list[Any]:
    """Nothing, one value or several, as a list."""
    return list(given) if pd.api.types.is_list_like(given) else [] if given is None else [given]


def _plain(value: object) -> str:
    """The code -99.0 is -99, and a date is the same with or without its midnight."""
    text = str(value).strip().lower()
    return re.sub(r"(?<=\d)(\.0+| 00:00:00)$", "", text) if text.endswith("0") else text
