"""Run a task on each partition and combine the answers. Only this module imports Dask."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar, cast

import pandas as pd

from mlmissing.data.columns import holes_of
from mlmissing.data.design import DesignNames
from mlmissing.data.design_columns import read_weights
from mlmissing.data.frames import as_frame
from mlmissing.data.na_values import NamedValues
from mlmissing.errors import DataError, MlmissingError, located
from mlmissing.parallel import single_threaded_blas, threads

T = TypeVar("T")
COMBINED_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Source:
    """A Dask DataFrame. Nothing is kept between reads, so a lost worker loses only its tasks."""

    frame: Any
    na_values: NamedValues
    group: Hashable = None
    """Rows with no value in this column are left out."""
    design: DesignNames = field(default_factory=DesignNames)
    """Its columns are always read. Rows whose weight is 0 are left out."""

    @classmethod
    def of(cls, frame: Any, na_values: Any) -> "Source":
        # The names, and those in `na_values`, can be checked without a read.
        as_frame(pd.DataFrame(index=[0], columns=frame.columns), na_values)
        return cls(frame, NamedValues.of(na_values))

    @cached_property
    def header(self) -> pd.DataFrame:
        """The columns and their types, with no rows."""
        from dask.dataframe.dispatch import make_meta

        return cast(pd.DataFrame, make_meta(self.frame))

    def only(self, names: Sequence[Hashable]) -> "Source":
        """Dask then reads no other columns from the files."""
        kept = [name for name in self.header if name in (*names, self.group, *self.design)]
        return self if len(kept) == self.header.shape[1] else replace(self, frame=self.frame[kept])

    def reduce(self, task: Callable[[pd.DataFrame], T], combine: Callable[[T, T], T]) -> T:
        """Answers are combined in the partitions' order, so any cluster gives the same bits."""
        from dask import delayed

        join, answers = delayed(partial(_join, combine), name="combine"), self._answers(task)
        while len(answers) > 1:
            starts = range(0, len(answers), COMBINED_AT_ONCE)
            answers = [join(*answers[start : start + COMBINED_AT_ONCE]) for start in starts]
        answer = answers[0].compute()
        if answer is None:
            raise DataError("The table has no rows.")
        if isinstance(answer, MlmissingError):
            raise answer
        return cast(T, answer)

    def head(self, n_rows: int) -> pd.DataFrame:
        """The first rows, for which only the first partitions are read."""
        parts: list[pd.DataFrame] = []
        for answer in self._answers(partial(pd.DataFrame.head, n=n_rows)):
            if isinstance(part := answer.compute(), MlmissingError):
                raise part
            parts += [] if part is None else [part]
            if sum(map(len, parts)) >= n_rows:
                break
        if not parts:
            raise DataError("The table has no rows.")
        return pd.concat(parts).head(n_rows)

    def _answers(self, task: Callable[[pd.DataFrame], object]) -> list[Any]:
        """For each partition, the delayed answer of `_run`."""
        from dask import delayed

        checked = partial(_run, task, self.na_values, self.group, self.design.weights)
        run = delayed(checked, name="partition")
        return [run(part, number) for number, part in enumerate(self.frame.to_delayed())]


def _run(
    task: Callable[[pd.DataFrame], T],
    na_values: NamedValues,
    group: Hashable,
    weights: Hashable,
    part: pd.DataFrame,
    number: int,
) -> T | MlmissingError | None:
    """An error is returned, not raised, so that the first in the table is the one reported."""
    part = na_values.blanked(part)
    if group is not None:
        part = part[~holes_of(part[group])]
    if weights is not None:
        part = part[read_weights(part[weights]) > 0]
    try:
        # Dask already runs a task on every core.
        with located(f"In partition {number}: "), threads(1), single_threaded_blas():
            return task(part) if len(part) else None
    except MlmissingError as error:
        return error


def _join(combine: Callable[[Any, Any], Any], *answers: Any) -> Any:
    found = [answer for answer in answers if answer is not None]
    if errors := [answer for answer in found if isinstance(answer, MlmissingError)]:
        return errors[0]
    return reduce(combine, found) if found else None
