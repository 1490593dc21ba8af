"""A first run compiles on two cores: a second process takes the kernels that it will need last.

numba compiles one kernel at a time, when it is first called, as only then are the types of its
arguments known. `usual_kernels.jsonl` records those types for the usual jobs, in the order of use.
The second process works from the end of that list, and the two share their work through the cache.
A line that is out of date costs only time. `python -m tests.cli.usual_kernels` writes them afresh.
"""

import atexit
import gc
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from numba import types
from numba.core import event

from mlmissing.kernel_cache import private_folder
from mlmissing.parallel import available_threads

USUAL_KERNELS = Path(__file__).with_name("usual_kernels.jsonl")


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, command: str, say: Callable[[str], None]) -> None:
        self.command, self.say, self.has_begun = command, say, False

    def on_start(self, _: object) -> None:
        if not self.has_begun:
            self.has_begun = True
            self.say("Compiling for this machine. It takes some seconds, usually only once.")
            _start_helper(self.command)

    def on_end(self, _: object) -> None: ...


@cache
def watch_compiling(command: str, say: Callable[[str], None]) -> None:
    """Explain the wait and shorten it, if a kernel turns out not to be in the cache."""
    event.register("numba:compile", _FirstCompilation(command, say))


def _start_helper(command: str) -> None:
    if available_threads() > 1 and _lines(command) and private_folder(USUAL_KERNELS.parent):
        # With -P, Python imports nothing from the user's folder of data.
        arguments, nowhere = [sys.executable, "-P", "-m", __name__, command], subprocess.DEVNULL
        with suppress(OSError):
            helper = subprocess.Popen(arguments, stdin=nowhere, stdout=nowhere, stderr=nowhere)
            atexit.register(helper.wait)
            atexit.register(helper.kill)


def _lines(command: str) -> list[dict[str, Any]]:
    lines = map(json.loads, USUAL_KERNELS.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if command in line["commands"]]


def usual_kernels(command: str) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each kernel that a command usually calls, with its signature, from the last to the first."""
    for line in reversed(_lines(command)):
        yield resolve_name(line["kernel"]), tuple(map(_numba_type, line["arguments"]))


def _numba_type(written: Any) -> Any:
    match written:
        case {"tuple": name, "fields": fields}:
            return types.BaseTuple.from_types(list(map(_numba_type, fields)), resolve_name(name))
        case [dtype, ndim, layout, is_read_only]:
            return types.Array(_numba_type(dtype), ndim, layout, readonly=is_read_only)
    return getattr(types, written)


if __name__ == "__main__":
    gc.disable()
    for kernel, signature in usual_kernels(sys.argv[1]):
        kernel.compile(signature)
