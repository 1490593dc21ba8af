"""Where each format keeps the record of a file's imputations. Here the record is only text."""

import json
import os
import re
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from mlmissing.data.long import RECORD, is_long
from mlmissing.io.atomic import PathLike, whole_or_nothing

SIDE_SUFFIX = ".mlmissing.json"
# Marks at both ends tell our notes from the user's, and keep spaces that a reader would trim.
_NOTE = re.compile(r"mlmissing\|(.*)\|")
_MAP = struct.Struct("<14Q")
_CHARACTERISTICS = 8
"""The place of that section among the offsets in a Stata file's map."""


def to_save(frame: pd.DataFrame) -> str | None:
    """The frame's record, unless pandas only handed it on from a table of imputations."""
    text = frame.attrs.get(RECORD)
    return text if isinstance(text, str) and holds_imputations(frame) else None


def holds_imputations(frame: pd.DataFrame) -> bool:
    """Whether the table is in the long layout, or was saved as a single imputation."""
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        return is_long(frame) or json.loads(frame.attrs[RECORD])["m"] == 1
    return False


def attach(frame: pd.DataFrame, text: object) -> None:
    if isinstance(text, str):
        frame.attrs[RECORD] = text


def side_file(path: PathLike) -> Path:
    """Where a text file has its record, which stays put when the file is gzipped."""
    target = Path(path).expanduser().resolve()
    return target.with_name(target.name.removesuffix(".gz") + SIDE_SUFFIX)


def _is_file(side: Path) -> bool:
    # Unlike Path.is_file, this takes a name that is too long for no file.
    return os.path.isfile(side)  # noqa: PTH113


def read_beside(path: Path) -> str | None:
    side = side_file(path)
    return side.read_text("utf-8-sig", errors="replace") if _is_file(side) else None


@contextmanager
def with_side_file(path: PathLike, text: str | None, source: PathLike | None) -> Iterator[Path]:
    """A draft of a text file. Its record, or its lack of one, takes effect with it."""
    side = side_file(path)
    if text is None and not _is_file(side):
        with whole_or_nothing(path) as draft:
            yield draft
        return
    # Both drafts are whole before either is moved, and the likelier to fail moves first.
    with whole_or_nothing(side, source) as side_draft, whole_or_nothing(path) as draft:
        shutil.copymode(draft, side_draft)
        side_draft.write_text(text or "", encoding="utf-8")
        yield draft
    if text is None:
        side.unlink()


def as_notes(text: str | None, width: int) -> list[str]:
    """The record as notes of at most `width` characters, for SPSS or Stata."""
    line, step = re.sub(r"\n *", "", text or ""), width - len("mlmissing||")
    return [f"mlmissing|{line[at : at + step]}|" for at in range(0, len(line), step)]


def from_notes(notes: Iterable[str]) -> str | None:
    return "".join(match[1] for note in notes if (match := _NOTE.match(note))) or None


def add_stata_notes(path: Path, notes: list[str]) -> None:
    """Give a file in Stata's format 118 these notes, which pyreadstat reads but cannot write."""
    added = b""
    for number, text in enumerate([str(len(notes)), *notes]):
        body = struct.pack("129s129s", b"_dta", b"note%d" % number) + text.encode() + b"\0"
        added += b"<ch>" + struct.pack("<I", len(body)) + body + b"</ch>"
    with path.open("r+b") as file:
        map_at = file.read(1_000).index(b"<map>") + len(b"<map>")
        file.seek(map_at)
        offsets = _MAP.unpack(file.read(_MAP.size))
        file.seek(map_at)
        moved = (at + len(added) * (k > _CHARACTERISTICS) for k, at in enumerate(offsets))
        file.write(_MAP.pack(*moved))
        start = file.seek(offsets[_CHARACTERISTICS] + len(b"<characteristics>"))
        rest = file.read()
        file.seek(start)
        file.writelines([added, rest])
