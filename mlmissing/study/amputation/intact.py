"""A table whose cells are about to be deleted."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.data.clusters import own_columns
from mlmissing.data.columns import Column
from mlmissing.data.design import SIMPLE, SamplingDesign
from mlmissing.data.frames import Names, find_columns
from mlmissing.data.table import Table
from mlmissing.notes import option


@dataclass(frozen=True)
class IntactTable:
    """The modelled columns, before any deletion, as the user's table and as numbers."""

    frame: pd.DataFrame
    columns: tuple[Column, ...]
    numbers: Floats
    cluster: Hashable = None
    """The name of a last column of `frame`, never deleted from, that labels the clusters."""

    @classmethod
    def of(cls, table: Table, design: SamplingDesign = SIMPLE) -> "IntactTable":
        frame = table.frame[[column.name for column in table.columns]].reset_index(drop=True)
        if (cluster := design.names.cluster) is not None:
            frame[cluster] = design.clusters
        return cls(frame, table.columns, table.numbers.copy("F"), cluster)

    @property
    def clusters(self) -> Ints:
        return self.frame[self.cluster].factorize()[0]

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @property
    def observed(self) -> Bools:
        return ~np.isnan(self.numbers)

    def find(self, names: Names, keyword: str) -> list[int]:
        """The places of the columns that an option names."""
        return [
            self.names.index(name)
            for name in find_columns(
                self.frame.iloc[:0, : len(self.columns)], names, option(keyword)
            )
        ]

    def take(self, rows: Ints) -> "IntactTable":
        frame = self.frame.take(rows).reset_index(drop=True)
        return IntactTable(frame, self.columns, self.numbers[rows], self.cluster)

    def resampled(self, n_rows: int, rng: np.random.Generator) -> "IntactTable":
        """So many rows drawn with replacement, or whole clusters with as many rows on average."""
        if self.cluster is None:
            return self.take(rng.integers(len(self.frame), size=n_rows))
        members = list(self.frame.groupby(self.clusters).indices.values())
        n_drawn = max(2, round(len(members) * n_rows / len(self.frame)))
        drawn = [members[j] for j in rng.integers(len(members), size=n_drawn)]
        sample = self.take(np.concatenate(drawn))
        sample.frame[self.cluster] = np.repeat(np.arange(n_drawn), list(map(len, drawn)))
        return sample

    def by_cluster(self, deleted: Bools) -> Bools:
        """A cluster loses one of its own columns in all its rows if it does in the first."""
        if self.cluster is None:
            return deleted
        first = np.unique(clusters := self.clusters, return_index=True)[1]
        return np.where(own_columns(self.numbers, clusters), deleted[first[clusters]], deleted)

    def without(self, deleted: Bools) -> pd.DataFrame:
        """The table, less these cells."""
        if self.cluster is None and all(dtype == np.float64 for dtype in self.frame.dtypes):
            return pd.DataFrame(np.where(deleted, np.nan, self.numbers), columns=self.frame.columns)
        frame = self.frame.copy()
        for name, cells in zip(self.names, deleted.T, strict=True):
            if cells.any():
                kept = frame[name].astype("boolean") if frame[name].dtype == bool else frame[name]
                frame[name] = kept.mask(cells)
        return frame
