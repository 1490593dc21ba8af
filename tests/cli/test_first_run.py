"""The second process that compiles during a first run."""

import pytest

from mlmissing.cli.first_run import USUAL_KERNELS, usual_kernels
from tests.cli.usual_kernels import JOBS, listing


def kernels(text):
    return {line.partition('"kernel"')[2] for line in text.splitlines()}


def test_the_commands_call_every_kernel_on_the_list():
    """If this fails, run `python -m tests.cli.usual_kernels`."""
    assert kernels(USUAL_KERNELS.read_text(encoding="utf-8")) <= kernels(listing())


@pytest.mark.parametrize("command", JOBS)
def test_each_line_is_a_signature_of_its_kernel(command):
    found = list(usual_kernels(command))
    assert found
    for kernel, signature in found:
        kernel.compile(signature)
        assert signature in kernel.signatures
