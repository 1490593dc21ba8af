"""`mm.from_long`."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from mlmissing.data import long
from mlmissing.data.filling import cells_that_differ, detached
from mlmissing.data.frames import as_frame
from mlmissing.errors import DataError
from mlmissing.imputation import saving
from mlmissing.imputation.record import IGNORE, Record
from mlmissing.imputation.result import Imputations
from mlmissing.options import check_value

Use: TypeAlias = Literal["check", "trust", "ignore"]


def from_long(data: Any, *, record: Use = "check") -> Imputations:
    """Open imputations that are stacked in one table, made here or elsewhere.

    Parameters
    ----------
    data
        A table in mice's long layout: `.imp` numbers the imputations, with 0 for the incomplete
        data, and `.id` names the rows. The names that SPSS, Stata and SAS give to these columns
        are known too. Without the incomplete data, the cells that differ between imputations
        are taken to be the missing ones.
    record
        What to do with the record of how they were made, which `to_long` and `mm.read` put in the
        table's `attrs`. "check" refuses a table that no longer matches it, "trust" uses it all
        the same, and "ignore" leaves analyses unchecked, as they are when there is none.

    Returns
    -------
    Imputations
        The completed tables, indexed by `.id`, ready to be analysed and pooled.

    Examples
    --------
    >>> import mlmissing as mm
    >>> imps = mm.from_long({".imp": [0, 0, 1, 1, 2, 2], "x": [1.5, None, 1.5, 2.0, 1.5, 3.0]})
    >>> [table["x"].tolist() for table in imps]
    [[1.5, 2.0], [1.5, 3.0]]
    """
    check_value("record", record, Use)
    frame = as_frame(data)
    if record != "ignore" and (text := frame.attrs.get(long.RECORD)) is not None:
        return _with_record(detached(frame), Record.from_json(text), record == "trust")
    incomplete, completed = long.from_long(frame)
    incomplete.attrs = frame.attrs
    return Imputations(incomplete, cells_that_differ(incomplete, completed), len(completed))


def _with_record(frame: pd.DataFrame, record: Record, is_trusted: bool) -> Imputations:
    if record.table is None:
        raise DataError("The record of these imputations does not describe their table." + IGNORE)
    names = saving.recorded_names(record.table, frame.columns.tolist())
    for name, old in names.items():
        frame[name] = saving.restored(frame[name], record.table.columns[old]).array
    if record.m == 1 and not long.is_long(frame):
        incomplete, completed = frame, [frame]
    else:
        added = [name for name in frame if name not in names]
        incomplete, completed = long.from_long(frame, may_lack_rows=True, added=added)
    if not is_trusted:
        saving.require_match(record, names, completed)
    incomplete.attrs, filled = frame.attrs, cells_that_differ(incomplete, completed)
    record = saving.for_table(record, names, incomplete, [each.column.name for each in filled])
    kept = None
    if any(len(table) < len(incomplete) for table in completed):
        kept = np.array([incomplete.index.isin(table.index) for table in completed])
    m = len(completed)
    return Imputations(incomplete, filled, m, None, replace(record, m=m), kept)
