"""Where compiled kernels are kept, and when they are out of date.

numba's own cache notices a change only in a kernel's own file, although the compiled code includes
every kernel that it calls. It also fails where no folder is writable, and unpickles whatever it
finds, whoever wrote it.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

import numba
import numpy as np
from numba.core import caching, sigutils
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.misc.appdirs import user_cache_dir

# What these lend to a kernel is compiled by numba, whose version is in the stamp.
_LIBRARIES = {"llvmlite", "math", "numba", "numpy", "operator", "scipy"}


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Takes the place of a dispatcher's cache. Without a safe folder, it keeps nothing."""

    def __init__(self, function: Any, options: str) -> None:
        self._function, self._options = function, options
        list(ingredients(function, set()))  # Read the files now, before an upgrade replaces them.

    def load_overload(self, signature: object, context: object) -> object:
        with suppress(OSError):
            return self._on_disk(signature).load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # A full disk need not stop the work.
            self._on_disk(signature).save_overload(signature, compiled)

    def _on_disk(self, signature: object) -> Any:
        """Made at a call, when everything that the kernel uses has been defined."""
        source = Path(self._function.__code__.co_filename)
        folder = private_folder(source.parent) if source.is_file() else None
        if folder is None:
            return caching.NullCache()
        # Each signature has its own files. Two processes that added to one index could mix them up.
        arguments = sigutils.normalize_signature(signature)[0]
        identity = f"{self._function.__code__.co_firstlineno} {self._options} {arguments}".encode()
        classes = tuple(_named_tuples(arguments))
        # numba writes an index before its data, so a reader could get another version's old data.
        made_from = (self._function, classes, numba.__version__)
        stamp = _digest(identity, *ingredients(made_from, set()))
        locator = _Locator(folder, stamp, str(source))

        class Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
            _locator_classes = (locator,)

        class OnDisk(caching.FunctionCache):  # type: ignore[misc]
            _impl_class = Storage

        return OnDisk(self._function)


@dataclass(frozen=True)
class _Locator:
    """Tells numba where one kernel's files are, by the methods of its own locators."""

    folder: Path
    stamp: str
    _py_file: str

    def from_function(self, *_: object) -> Self:
        return self

    def ensure_cache_path(self) -> None:
        # Without the parents: if our private folder has gone, one made now would be unchecked.
        self.folder.mkdir(exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_source_stamp(self) -> str:
        return self.stamp

    # The stamp is in the files' names too, since an old index may name classes that are gone.
    get_disambiguator = get_source_stamp


def ingredients(value: object, seen: set[object]) -> Iterator[bytes]:
    """All that compiling `value` takes in: the files of the code that it calls, and constants."""
    if isinstance(value, Dispatcher | _Intrinsic):
        value = value.py_func if isinstance(value, Dispatcher) else value._defn
    if isinstance(value, FunctionType):
        if value not in seen and not _is_library(value.__module__):
            seen.add(value)
            yield _file_digest(value.__code__.co_filename, value.__code__)
            yield from ingredients(tuple(_used_by(value)), seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from ingredients(item, seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif isinstance(value, Number | str | bytes | Enum | np.generic | np.dtype | type | None):
        yield repr((value, getattr(value, "_fields", ()))).encode()


def _named_tuples(numba_types: Any) -> Iterator[type]:
    """The classes among a kernel's arguments. numba overlooks a change in their fields' order."""
    for each in numba_types:
        if isinstance(each, numba.types.BaseNamedTuple):
            yield each.instance_class
        if isinstance(each, numba.types.BaseTuple):
            yield from _named_tuples(each.types)


def _used_by(function: FunctionType) -> Iterator[object]:
    """Its defaults, the variables that it encloses, and its globals, also as `module.name`."""
    yield function.__defaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is still empty.
            yield cell.cell_contents
    names, scopes = list(_names(function.__code__)), [function.__globals__]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            if not isinstance(value, ModuleType):
                yield value
            elif not _is_library(value.__name__) and all(vars(value) is not s for s in scopes):
                scopes.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


@cache
def _file_digest(file: str, _: CodeType) -> bytes:
    """Remembered for each function's code, so that it stays true if the file is replaced."""
    with suppress(OSError):
        return hashlib.sha256(Path(file).read_bytes()).digest()
    return os.urandom(16)  # Code with no source can never be known to be unchanged.


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


@cache
def private_folder(sources: Path) -> Path | None:
    """A folder for the kernels defined in `sources`, which no other user can write to."""
    places: list[Callable[[], str | Path]] = [
        lambda: numba.config.CACHE_DIR and Path(numba.config.CACHE_DIR).absolute(),
        lambda: sources / "__pycache__",
        user_cache_dir,
        tempfile.gettempdir,
    ]
    for place in places:
        with suppress(OSError):
            # With no home folder, the user's cache is a path that starts with a literal ~.
            if (base := Path(place())).is_absolute():
                return _claim(base.resolve()) / _digest(os.fsencode(sources))
    return None


def _claim(base: Path) -> Path:
    """Our own folder in `base`. Raises `OSError` if another user could alter or replace it."""
    base.mkdir(0o755, parents=True, exist_ok=True)
    if os.name == "nt":  # Owners and modes say nothing there, and a user's folders are private.
        (own := base / "mlmissing").mkdir(0o700, exist_ok=True)
    else:
        # In a container, the system's folders may belong to a stand-in for root.
        trusted = {os.geteuid(), 0, Path("/").stat().st_uid}
        for status in (folder.stat() for folder in (base, *base.parents)):
            is_shared = status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX
            if is_shared or status.st_uid not in trusted:
                raise PermissionError(base)
        (own := base / f"mlmissing-{os.geteuid()}").mkdir(0o700, exist_ok=True)
        status = own.lstat()
        if own.is_symlink() or status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionError(own)
    if not os.access(own, os.W_OK):
        raise PermissionError(own)
    return own
