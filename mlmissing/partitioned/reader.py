"""The tasks that turn a partition into standardised rows, and those into an answer."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from mlmissing.arrays import Floats
from mlmissing.data.coding import Coding
from mlmissing.data.columns import Column, read_like
from mlmissing.data.design import SamplingDesign
from mlmissing.data.design_columns import read_weights
from mlmissing.partitioned.census import Census, checksum
from mlmissing.partitioned.checking import read_numbers

T = TypeVar("T")
Statistic: TypeAlias = Callable[[Floats, Floats | None, pd.DataFrame], T]
"""It is given a partition's standardised rows, their weights, and the partition itself."""


@dataclass(frozen=True)
class Reader:
    """All that a worker is sent about the table."""

    coding: Coding
    group: Hashable = None
    labels: tuple[Hashable, ...] = ()
    weights: Hashable = None
    mean_weight: float = 1.0

    def total_weight(self, part: pd.DataFrame) -> Floats:
        """The weight and the number of the rows that have something observed."""
        is_used = ~np.isnan(self._standardised(part)).all(axis=1)
        return np.array([read_weights(part[self.weights]) @ is_used, is_used.sum()])

    def censuses(self, part: pd.DataFrame) -> list[Census]:
        """One for each group."""
        values, rows = self._standardised(part), SamplingDesign(self._weights(part))
        if not self.labels:
            return [Census.of(values, rows.weights, self.coding, 1)]
        members = self._groups(part) == np.arange(len(self.labels))[:, None]
        return [
            Census.of(values[m], rows.take(m).weights, self.coding, len(members)) for m in members
        ]

    def answer(
        self, statistic: Statistic[T], group: int | None, part: pd.DataFrame
    ) -> tuple[T, Floats] | None:
        """The `statistic` of a group's rows, with their checksum; None if it has none here."""
        if group is not None:
            part = part[self._groups(part) == group]
        if not len(part):
            return None
        values = self._standardised(part)
        if np.isnan(values[0]).all() and np.isnan(values).all():
            return None
        return statistic(values, self._weights(part), part), checksum(values)

    def _standardised(self, part: pd.DataFrame) -> Floats:
        return self.coding.apply(read_numbers(part, self.coding.columns))

    def _weights(self, part: pd.DataFrame) -> Floats | None:
        return None if self.weights is None else read_weights(part[self.weights]) / self.mean_weight

    def _groups(self, part: pd.DataFrame) -> Floats:
        return read_like(part[self.group], Column(self.group, self.labels))
