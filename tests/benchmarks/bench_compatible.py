"""Imputation to suit a Cox model, beside smcfcs's stated time."""

from functools import partial

import mlmissing as mm
from tests.benchmarks import harness
from tests.benchmarks.bench_regression import COLUMNS, M, patients

SMCFCS, TARGET = 2.1, 30
"""Seconds for one imputation of such a table on a two-core AMD EPYC. It is stated, not run here."""


def run(only):
    if not harness.chosen({"cox": None}, only):
        return []
    data, formula = (
        patients()[[*COLUMNS, "days", "event"]],
        f"Surv(days, event) ~ {'+'.join(COLUMNS)}",
    )
    impute = partial(mm.impute, data, seed=1, formula=formula)
    alone, each = harness.seconds(partial(impute, m=1)), harness.seconds(partial(impute, m=M)) / M
    print(f"With m = 1, which bears all of the chains' cost: {alone * 1e3:.0f} ms")
    return harness.compare(f"Cox-compatible, one of {M}", each, "smcfcs", SMCFCS, TARGET)
