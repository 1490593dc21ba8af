"""Write the list of the kernels that the usual commands call. Run it after changing a kernel."""

import json
import subprocess
import sys
import tempfile

from numba import types
from numba.core import event

from mlmissing.cli import cli
from mlmissing.cli.first_run import USUAL_KERNELS
from mlmissing.kernel_cache import KernelCache

JOBS = {
    "report": ["--model", "Ozone ~ Solar.R + Wind", "-o", "report.html", "--seed", "1"],
    "estimate": [],
    "impute": ["-o", "imputed.csv", "--seed", "1"],
}


def written(kind):
    if isinstance(kind, types.BaseNamedTuple):
        name = f"{kind.instance_class.__module__}:{kind.instance_class.__name__}"
        return {"tuple": name, "fields": [written(each) for each in kind.types]}
    if isinstance(kind, types.Array):
        return [written(kind.dtype), kind.ndim, kind.layout, not kind.mutable]
    return "boolean" if kind == types.boolean else str(kind)


def record(command):
    """Run a job, and write down each kernel that Python calls, whether it is compiled or cached."""
    calls, load = [], KernelCache.load_overload

    def noting(cache, signature, context):
        if 2 * sum(each.is_start for _, each in compiling.buffer) == len(compiling.buffer):
            name = f"{cache._function.__module__}:{cache._function.__name__}"
            calls.append({"kernel": name, "arguments": [written(each) for each in signature]})
        return load(cache, signature, context)

    KernelCache.load_overload = noting
    with event.install_recorder("numba:compile") as compiling:
        cli([command, "--example", "airquality", *JOBS[command]], standalone_mode=False)
    print(json.dumps(calls))


def listing():
    """The file's text. Each job has its own process, in which nothing is loaded yet."""
    commands = {}
    for command in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            run = [sys.executable, "-P", __file__, command]
            output = subprocess.run(run, cwd=folder, check=True, capture_output=True).stdout
        for call in json.loads(output.splitlines()[-1]):
            commands.setdefault(json.dumps(call), []).append(command)
    lines = ({"commands": used} | json.loads(call) for call, used in commands.items())
    return "".join(json.dumps(line) + "\n" for line in lines)


if __name__ == "__main__":
    if sys.argv[1:]:
        record(sys.argv[1])
    else:
        USUAL_KERNELS.write_text(listing(), encoding="utf-8")
