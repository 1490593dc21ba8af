"""Where a replication's rows come from: a simulated population, or the user's own table."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mlmissing.data.columns import Column
from mlmissing.errors import DataError, counted
from mlmissing.notes import remedy
from mlmissing.study.amputation.intact import IntactTable
from mlmissing.study.population import CLUSTER, Population


@dataclass(frozen=True)
class SimulatedRows:
    """Fresh rows, which serve for recovery and for inference alike."""

    population: Population
    n: int

    def for_recovery(self, seed: np.random.SeedSequence) -> IntactTable:
        frame = self.population.sample(self.n, seed=seed)
        names = self.population.mean.index
        numbers = (frame if self.cluster is None else frame[names]).to_numpy()
        return IntactTable(frame, tuple(map(Column, names)), numbers, self.cluster)

    @property
    def cluster(self) -> Hashable:
        return CLUSTER if self.population.sizes else None

    def for_inference(self, recovered: IntactTable, seed: np.random.SeedSequence) -> IntactTable:
        return recovered

    def reference_rows(self) -> pd.DataFrame:
        return self.population.reference_rows()

    def describe(self) -> str:
        sizes = " or ".join(map(str, self.population.sizes))
        return f"simulated, {_size(self.n, len(self.population.mean))}" + (
            sizes and f", in clusters of {sizes}"
        )

    def notes(self, infers: bool) -> list[str]:
        note = "The population is not normal, so true values come from one very large sample."
        return [note] if infers and not self.population.is_normal else []

    def settings(self) -> dict[str, object]:
        return {"data": self.population.settings(), "n": self.n}


@dataclass(frozen=True)
class UsersRows:
    """Recovery uses the rows as they are, since a resampled row's twin would leak its answer.

    Inference resamples the complete rows, which makes them a population with known parameters.
    """

    intact: IntactTable
    n: int | None

    @cached_property
    def complete(self) -> IntactTable:
        rows = np.flatnonzero(self.intact.observed.all(axis=1))
        if len(rows) <= len(self.intact.columns):
            raise DataError(
                f"Bias and coverage need true values, and the {counted(len(rows), 'complete row')} "
                "cannot give them. Compare imputers without a model, or simulate a population."
                + remedy("Or leave out the emptiest columns with {exclude}.")
            )
        return self.intact.take(rows)

    def for_recovery(self, seed: np.random.SeedSequence) -> IntactTable:
        return self.intact

    def for_inference(self, recovered: IntactTable, seed: np.random.SeedSequence) -> IntactTable:
        size = self.n or len(self.complete.frame)
        return self.complete.resampled(size, np.random.default_rng(seed))

    @property
    def cluster(self) -> Hashable:
        return self.intact.cluster

    def reference_rows(self) -> pd.DataFrame:
        return self.complete.frame

    def describe(self) -> str:
        clusters = "" if self.cluster is None else f", clustered by {self.cluster}"
        return _size(*self.intact.numbers.shape) + clusters

    def notes(self, infers: bool) -> list[str]:
        notes = []
        if holes := int((~self.intact.observed).sum()):
            notes.append(
                f"The data have {counted(holes, 'hole')} already. Observed cells were hidden as "
                "well, and only observed cells are scored."
            )
        if infers:
            size = len(self.complete.frame)
            notes.append(
                f"True values are those of the {counted(size, 'complete row')}, from which each "
                f"replication draws {self.n or size:,} with replacement."
                + " It draws whole clusters, so that is the average."
                * (self.cluster is not None)
            )
        return notes

    def settings(self) -> dict[str, object]:
        digest = hashlib.sha256(np.nan_to_num(self.intact.numbers, nan=np.inf).tobytes())
        digest.update(repr([column[:3] for column in self.intact.columns]).encode())
        if self.cluster is not None:
            digest.update(self.intact.clusters.tobytes())
        return {"data": digest.hexdigest(), "n": self.n}


def _size(n_rows: int, n_columns: int) -> str:
    return f"{counted(n_rows, 'row')} of {counted(n_columns, 'column')}"
