"""The tables that say which equations were chosen, and how their chains mixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlmissing.plugin import MIXED, Floats, ImputationData, Run, chain_tables, listing, r_hat
from mlmissing_plugins.chained.chain import System
from mlmissing_plugins.chained.linear import LinearModel
from mlmissing_plugins.chained.models import Model
from mlmissing_plugins.chained.terms import HINGE, LEVEL, LOGARITHM, MEAN, PRODUCT, Terms


class Equations(NamedTuple):
    table: pd.DataFrame
    center: Floats
    scale: Floats


@dataclass(frozen=True)
class Tables:
    """Called for the diagnostics. The traces are each column's imputed mean and variance."""

    run: Run
    equations: Equations

    def __call__(self) -> dict[str, pd.DataFrame]:
        table, center, scale = self.equations
        labels = np.array([(f"{name}~1", f"{name}~~{name}") for name in table.index], str).ravel()
        order = np.arange(len(labels))
        if len(order):
            order = np.roll(order, -np.nan_to_num(r_hat(self.run.traces)).argmax())
        run = self.run._replace(traces=self.run.traces[..., order])
        tables = chain_tables(
            run, labels[order].tolist(), center.ravel()[order], scale.ravel()[order]
        )
        return tables | {"equations": table}


def units(models: Sequence[Model]) -> tuple[Floats, Floats]:
    """Models × (mean, variance): what standardises each trace."""
    known = [model.target.known for model in models]
    center = np.array([(each.mean(), 0.0) for each in known]).reshape(-1, 2)
    return center, np.array([(each.std(), each.var()) for each in known]).reshape(-1, 2)


def describe(system: System, terms: Terms, data: ImputationData) -> Equations:
    def written(t: int) -> str:
        term = terms.all[t]
        if term.shape == PRODUCT:
            return f"{written(term.first)}:{written(term.second)}"
        if term.shape == MEAN:
            return f"mean({written(term.first)})"
        name = str(data.coding.columns[term.column].name)
        if term.shape == LEVEL:
            treatment = data.treatments[term.column]
            return f"{name}[{treatment.label(treatment.from_model(np.array([term.knot]))[0])}]"
        return {LOGARITHM: f"straight({name})", HINGE: f"hinge({name}, {term.knot:.3g})"}.get(
            term.shape, name
        )

    rows = {
        model.target.treatment.column.name: (
            model.name,
            isinstance(model, LinearModel) and terms.all[model.outcome].shape == LOGARITHM,
            (" + ".join(map(written, sorted(model.terms[1:]))) or "1")
            + " + (1 | cluster)" * model.is_mixed,
        )
        for model in system.models
    }
    index = pd.Index(list(rows), tupleize_cols=False)
    return Equations(
        pd.DataFrame(list(rows.values()), index, ["model", "straightened", "terms"]),
        *units(system.models),
    )


def slow_mixing_note(run: Run, system: System, length: int) -> str:
    is_slow = np.fmax(*r_hat(run.traces).reshape(-1, 2).T) > MIXED
    names = [
        m.target.treatment.column.name
        for m, slow in zip(system.models, is_slow, strict=True)
        if slow
    ]
    return (
        f"The chains mixed slowly for {listing(names)}: the data say little about them, or other "
        "columns with the same holes all but determine them. So each imputation comes from a "
        f"chain of its own, {length} sweeps long."
    )
