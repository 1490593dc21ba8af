"""Compiled kernels are reused while their ingredients stay the same, and only from safe folders."""

import errno
import os
import subprocess
import sys
import tempfile

import numba
import pytest
from numba.core import caching

from mlmissing import kernel_cache
from mlmissing.gaussian import simd, sweep

posix = pytest.mark.skipif(os.name == "nt", reason="uses owners and modes")
FILES = {
    "constants.py": "STEP = 1\nUNUSED = 1",
    "helpers.py": "from mlmissing.compiled import subkernel\n"
    "@subkernel\ndef scale(x): return 10 * x",
    "middle.py": "import helpers\nfrom mlmissing.plugin import kernel\n"
    "@kernel\ndef scaled(x): return helpers.scale(x)",
    "pairs.py": "from collections import namedtuple\nPair = namedtuple('Pair', 'x y')",
    "top.py": "from constants import STEP\nfrom middle import kernel, scaled\n"
    "@kernel\ndef top(pair): return scaled(pair.x) + STEP",
}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Load kernels afresh, as a new process would. Gives a result, and whether it was cached."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def call(meanwhile=lambda: None):
        kernel_cache._file_digest.cache_clear()
        kernel_cache.private_folder.cache_clear()
        top = __import__("top").top
        meanwhile()
        try:
            return top(__import__("pairs").Pair(2, 3)), bool(top.stats.cache_hits)
        finally:
            for name in FILES:
                del sys.modules[name.removesuffix(".py")]

    return call


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("helpers.py", "10 *", "20 *", (41, False)),
        ("constants.py", "STEP = 1", "STEP = 5", (25, False)),
        ("pairs.py", "'x y'", "'y x'", (31, False)),
        ("constants.py", "UNUSED = 1", "UNUSED = 5", (21, True)),
    ],
)
def test_a_kernel_follows_what_it_uses_and_nothing_else(plugin, tmp_path, file, old, new, expected):
    assert [plugin(), plugin()] == [(21, False), (21, True)]
    edit(tmp_path / file, old, new)
    assert plugin() == expected


def test_an_upgrade_during_a_run_does_not_pass_old_code_for_new(plugin, tmp_path):
    assert plugin(lambda: edit(tmp_path / "helpers.py", "10 *", "20 *")) == (21, False)
    assert plugin() == (41, False)


def test_each_version_of_numba_has_its_own_files(plugin, monkeypatch):
    assert plugin() == (21, False)
    with monkeypatch.context() as other:
        other.setattr(numba, "__version__", "0.1")
        assert plugin() == (21, False)
    assert plugin() == (21, True)


def test_the_engine_depends_on_its_vector_instructions():
    used = set()
    list(kernel_cache.ingredients(sweep.sweep, used))
    assert simd.__name__ in {function.__module__ for function in used}


def test_another_process_finds_the_same_ingredients():
    code = "from mlmissing import kernel_cache as k; from mlmissing.gaussian.sweep import sweep\n"
    code += "print(k._digest(*k.ingredients(sweep, set())))"
    there = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert there == kernel_cache._digest(*kernel_cache.ingredients(sweep.sweep, set()))


def test_a_full_disk_does_not_stop_a_kernel(plugin, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    assert plugin() == (21, False)


@pytest.fixture
def only_the_cache_folder(tmp_path, monkeypatch):
    """Nothing can be made under a file, even by root."""
    (blocked := tmp_path / "__pycache__").touch()
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda: blocked / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(blocked / "tmp"))
    return tmp_path / "cache"


def test_a_kernel_runs_with_no_writable_folder(plugin, only_the_cache_folder):
    only_the_cache_folder.touch()
    assert [plugin(), plugin()] == [(21, False), (21, False)]


@posix
def test_the_temporary_folder_is_the_last_resort(plugin, only_the_cache_folder, tmp_path):
    only_the_cache_folder.touch()
    (shared := tmp_path / "tmp").mkdir()
    shared.chmod(0o1777)
    tempfile.tempdir = str(shared)
    assert [plugin(), plugin()] == [(21, False), (21, True)]


@posix
@pytest.mark.parametrize("fault", ["open", "open parent", "link", "stranger's"])
def test_nothing_is_loaded_from_where_others_could_write(plugin, only_the_cache_folder, fault):
    assert [plugin(), plugin()] == [(21, False), (21, True)]
    (own,) = only_the_cache_folder.iterdir()
    if fault == "link":
        own.symlink_to(own.rename(own.with_name("elsewhere")))
    elif fault != "stranger's":
        (own if fault == "open" else own.parent).chmod(0o777)
    elif os.geteuid() == 0:
        os.chown(own, 12345, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert plugin() == (21, False)
