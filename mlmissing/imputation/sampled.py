"""The sampling design of an analysis of imputations, which a subset of the rows keeps whole."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools
from mlmissing.data.design import SIMPLE, DesignNames, SamplingDesign
from mlmissing.data.design_columns import design_names, read_design
from mlmissing.errors import DataError, listing
from mlmissing.imputation.assigning import quoted
from mlmissing.imputation.record import Record
from mlmissing.imputation.saving import spelling
from mlmissing.notes import Note, remedy


def recorded_design(record: Record, frame: pd.DataFrame) -> DesignNames:
    """The imputation's design, under the names that its columns have now."""
    labels = {record.assigned.get(str(name)): name for name in frame}
    labels |= {quoted(name): name for name in frame}
    names = record.weights, record.cluster, record.strata
    return DesignNames(*(name and labels.get(quoted(name), name) for name in names))


def chosen_design(
    record: Record, frame: pd.DataFrame, given: DesignNames, in_model: Sequence[Hashable]
) -> tuple[DesignNames, list[str]]:
    """Each part as given, or else the imputation's own, with a note. False turns a part off."""
    own = recorded_design(record, frame)._asdict()
    if own["cluster"] in in_model:  # A model with terms for the clusters allows for them itself.
        own["cluster"] = None
    taken = {part: own[part] for part, name in given._asdict().items() if name is None}
    taken = {part: name for part, name in taken.items() if name is not None}
    fields = " and ".join(f"{{{part}}}" for part in taken)
    without = remedy(f"To do without, pass {fields}.", **dict.fromkeys(taken, False))
    if lost := [name for name in taken.values() if name not in frame]:
        raise DataError(f"The imputation's design needs {listing(lost)}, which is gone." + without)
    names = (None if name is False else name for name in given._replace(**taken))
    parts = ", ".join(f"{part} {str(name)!r}" for part, name in taken.items())
    note = Note(f"The design is that of the imputation: {parts}.") + without
    return design_names(frame, *names), [note] if taken else []


def designs(
    record: Record, frame: pd.DataFrame, kept: Bools | None, names: DesignNames
) -> list[SamplingDesign]:
    """The design of the rows of each imputation. `kept` is imputations × rows, or None for all."""
    if not names.columns:
        return [SIMPLE] * record.m
    whole = _whole(record, frame, names)
    design = read_design(whole, names.weights, _or_false(names.cluster), names.strata)
    if kept is None and len(whole) == len(frame):
        return [design] * record.m
    if kept is None:
        return [design.take(slice(len(frame)))] * record.m
    return [design.take(np.flatnonzero(rows)) for rows in kept]


def sampled(record: Record, frame: pd.DataFrame) -> dict[str, int]:
    """How many clusters each stratum of the imputation's own design has."""
    names = recorded_design(record, frame)
    if not names.columns or not set(names.columns) <= set(frame):
        return {}
    return _counts(_whole(record, frame, names), names)


def _or_false(cluster: Hashable) -> Hashable:
    return False if cluster is None else cluster


def _counts(frame: pd.DataFrame, names: DesignNames) -> dict[str, int]:
    units = frame[names.cluster] if names.cluster is not None else pd.Series(range(len(frame)))
    if names.strata is None:
        return {"": units.nunique()}
    counts = units.groupby(frame[names.strata].to_numpy()).nunique()
    return {spelling(stratum): int(count) for stratum, count in counts.items()}


def _whole(record: Record, frame: pd.DataFrame, names: DesignNames) -> pd.DataFrame:
    """The design's columns, with a stand-in row for each cluster that a saved subset lacks."""
    whole = frame[names.columns]
    if record.table is None or names[1:] != recorded_design(record, frame)[1:]:
        return whole
    strata = [""] if names.strata is None else frame[names.strata].dropna().unique().tolist()
    counts = _counts(frame, names)
    lacking = [
        max(record.table.sampled.get(key := spelling(s), 0) - counts[key], 0) for s in strata
    ]
    if not (n := sum(lacking)):
        return whole
    cells = 0, [f"absent {k}" for k in range(n)], np.repeat(np.array(strata, object), lacking)
    stand_ins = pd.DataFrame(dict(zip(names, cells, strict=True)))[names.columns]
    return pd.concat([whole.astype(object), stand_ins.astype(object)], ignore_index=True)
