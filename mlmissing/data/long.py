"""Imputations as one table, in mice's long layout."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools, Ints
from mlmissing.data.frames import check_distinct
from mlmissing.errors import DataError, counted, listing

RECORD = "mlmissing.record"
"""Where a table's `attrs` hold the record of its imputations, as JSON."""

# Stata and SPSS allow no leading dot, and have names of their own. The first that is present wins.
_SPELLINGS = {
    ".imp": ".id",
    "_imp": "_id",
    "@.imp": "@.id",
    "x.imp": "x.id",
    "_mi_m": "_mi_id",
    "_mj": "_mi",
    "imputation_": None,
    "_imputation_": None,
    "imp": "id",
}


def to_long(incomplete: pd.DataFrame, completed: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Stack the incomplete data, as `.imp` 0, on its imputations 1 to m.

    `.id` is the index. One that cannot name each row by one label gives way to row numbers from
    1, and its named levels become columns.
    """
    if taken := [name for name in (".imp", ".id") if name in incomplete.columns]:
        raise DataError(
            f"The long layout needs {listing(taken)} for itself. Rename that in the data."
        )
    frames, index = [incomplete, *completed], incomplete.index
    for number, frame in enumerate(frames):
        if not (frame.columns.equals(incomplete.columns) and frame.index.equals(index)):
            raise DataError(f"Imputation {number} does not have the data's rows and columns.")
    long = pd.concat(frames, ignore_index=True)
    rows = np.tile(np.arange(len(index)), len(frames))
    keys: dict[Hashable, Any] = {".imp": np.repeat(np.arange(len(frames)), len(index))}
    if index.nlevels == 1 and index.is_unique and not index.hasnans:
        keys[".id"] = index[rows]
    else:
        keys[".id"] = rows + 1
        for level, name in enumerate(index.names):
            if name is not None and name not in long.columns:
                keys[name] = index.get_level_values(level)[rows]
    return pd.concat([pd.DataFrame(keys), long], axis=1)


def from_long(
    frame: pd.DataFrame, *, may_lack_rows: bool = False, added: Collection[Hashable] = ()
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Split a long table into the incomplete data and its imputations, indexed by `.id`.

    Rows are matched by `.id`, or by their order if there is none. Where a row has no `.imp` 0,
    and in the columns `added` after imputing, the cells that differ are taken to be missing.
    """
    check_distinct(frame.columns)
    counter, key = _key_columns(frame)
    numbers = _imputation_numbers(frame[counter])
    if not numbers.any():
        raise DataError(f"The table holds no imputations: no row has {counter!r} above 0.")
    if key is not None and not _identifies_rows(frame[key], numbers):
        key = None
    # Stata marks the incomplete rows in a column of its own, which is no part of the data.
    data = frame.drop(columns=[counter, key, "_mi_miss"], errors="ignore")
    labels = pd.Series(numbers).groupby(numbers).cumcount() if key is None else frame[key]
    data.index = pd.Index(labels).rename(None)
    lines = {int(number): np.flatnonzero(numbers == number) for number in np.unique(numbers)}
    if key is None or not may_lack_rows:
        _require_every_row(data.index, lines, key)

    in_order = np.concatenate(list(lines.values()))
    first = data.iloc[in_order[~data.index[in_order].duplicated()]]
    is_observed = np.outer(np.arange(len(first)) < len(lines.pop(0, ())), ~data.columns.isin(added))
    completed, imputed = [], np.zeros(first.shape, dtype=bool)
    for number, own in lines.items():
        rows = first.index.get_indexer(data.index[own])
        block, rows = data.iloc[own[rows.argsort()]], np.sort(rows)
        before = first if len(rows) == len(first) else first.iloc[rows]
        changed = _differs(before, block)
        _require_same_observed(changed & is_observed[rows], before, block, number)
        imputed[rows] |= changed
        completed.append(block)
    if imputed.any():
        truths = first.columns[(first.dtypes == np.bool_).to_numpy() & imputed.any(axis=0)]
        first = first.astype(dict.fromkeys(truths, "boolean")).mask(imputed)
    return first, completed


def is_long(frame: pd.DataFrame) -> bool:
    """Whether a column counts imputations. A bare `imp` is too common a name to say so."""
    counters = set(_SPELLINGS) - {"imp"}
    return any(str(name).strip().casefold() in counters for name in frame.columns)


def _key_columns(frame: pd.DataFrame) -> tuple[Hashable, Hashable | None]:
    by_folded = {str(name).strip().casefold(): name for name in frame.columns}
    for counter, key in _SPELLINGS.items():
        if counter in by_folded:
            return by_folded[counter], by_folded.get(key) if key else None
    raise DataError(
        "The table has no '.imp' column to say which imputation a row belongs to, so it is not "
        'in the long layout. In R, write complete(imp, "long", include = TRUE). '
        "If this is the incomplete data itself, impute it first."
    )


def _imputation_numbers(column: "pd.Series[Any]") -> Any:
    plain = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    wrong = ~np.isfinite(numbers) | (numbers < 0) | (numbers != np.floor(numbers))
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"{column.name!r} must count the imputations, 1, 2, 3 and so on, with 0 for the "
            f"incomplete data, but row {row + 1} has {str(column.iloc[row])!r}."
        )
    return numbers


def _identifies_rows(key: "pd.Series[Any]", numbers: Any) -> bool:
    wrong = pd.MultiIndex.from_arrays([numbers, key]).duplicated() | key.isna().to_numpy()
    if not wrong.any():
        return True
    if str(key.name).casefold() == "id":  # the user's own column, such as a cluster
        return False
    row = int(wrong.argmax())
    problem = "is missing" if pd.isna(key.iloc[row]) else f"repeats {str(key.iloc[row])!r}"
    raise DataError(
        f"{key.name!r} must name each row once per imputation, but it {problem} in imputation "
        f"{numbers[row]:.0f} (row {row + 1} of the table)."
    )


def _require_every_row(labels: "pd.Index[Any]", lines: Mapping[int, Ints], key: Hashable) -> None:
    (first, model), *others = lines.items()
    for number, own in others:
        if len(own) != len(model):
            raise DataError(
                f"Imputation {number} has {counted(len(own), 'row')}, but imputation {first} has "
                f"{len(model):,}. Each must hold every row (in Stata, the flong style). To choose "
                "rows by an imputed column, open the whole table and use `query`. A subset that "
                "was saved after that can be opened only with its record."
            )
        if len(lacking := labels[model].difference(labels[own], sort=False)):
            raise DataError(
                f"Imputation {number} has no row with {key!r} {listing(lacking, 4)}, which "
                f"imputation {first} has. If {key!r} only numbers the lines, drop that column."
            )


def _differs(one: pd.DataFrame, other: pd.DataFrame) -> Bools:
    """The cells that have a value in the first frame and not that value in the second."""
    same = one.eq(other).to_numpy(dtype=bool, na_value=False)
    return np.asarray(one.notna().to_numpy() & ~same)


def _require_same_observed(
    changed: Bools, incomplete: pd.DataFrame, block: pd.DataFrame, number: int
) -> None:
    if changed.any():
        row, column = np.argwhere(changed)[0]
        raise DataError(
            f"Imputation {number} changes {counted(int(changed.sum()), 'observed value')}: "
            f"{incomplete.columns[column]!r} in row {incomplete.index[row]} is "
            f"{incomplete.iat[row, column]!s} in the incomplete data but "
            f"{block.iat[row, column]!s} there. If the column was calculated from imputed ones, "
            "blank it in imputation 0, or drop it and calculate it with `assign`. Otherwise the "
            "rows may be mismatched, or the column may be one of line numbers."
        )
