"""What a reader of a fitted model has to be warned of."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from mlmissing.data.dataset import Data
from mlmissing.errors import abridged, listing
from mlmissing.notes import Note, NoteKind
from mlmissing.sem.estimation.likelihood import Evaluation
from mlmissing.sem.estimation.solution import Solution
from mlmissing.sem.specification.model import Model

ROUNDING = 1e-8


class Improper(NamedTuple):
    """The names of the estimates that no real variables could have."""

    variances: list[str]
    covariances: list[str]

    @property
    def names(self) -> list[str]:
        return self.variances + self.covariances

    def notes(self, where: str = "") -> list[str]:
        faults = []
        if self.variances:
            faults.append(f"a negative variance is estimated for {listing(self.variances)}")
        if self.covariances:
            faults.append(
                "the factors' or residuals' covariance matrix is not positive definite, as when a "
                f"correlation is estimated above 1, because of {listing(self.covariances)}"
            )
        text = (
            f"Improper solution{where}: {', and '.join(faults)}. The model may be wrong for these "
            "data, or the sample too small for it."
        )
        return [Note(text, kind=NoteKind.IMPROPER_SOLUTION)] if faults else []


def improper(optimum: Evaluation) -> Improper:
    """The negative variances, and the covariances that the other variances cannot hold.

    Those are the correlations beyond ±1. If there is none, but the matrix is still not positive
    semidefinite, they are the covariances that pull its least eigenvalue down.
    """
    table, found = optimum.position.structure.table, Improper([], [])
    for block in table.blocks:
        implied = optimum.groups[block.group].levels[block.level]
        arrow, i, j = implied.cells
        variances = np.diag(implied.residual_cov)
        is_modelled = [name not in table.roles.auxiliary for name in (*table.roles.variables, "")]
        kept = (variances >= 0) & is_modelled
        spread = np.sqrt(np.where(variances > 0, variances, 1.0))
        corr = implied.residual_cov * np.outer(kept / spread, kept / spread)
        blamed = np.square(corr[i, j]) > corr[i, i] * corr[j, j] + ROUNDING
        if not (blamed & ~arrow).any():
            roots, vectors = np.linalg.eigh(corr)
            pulls = (vectors[i] * vectors[j])[:, roots < -ROUNDING] * corr[i, j, None]
            blamed = (pulls < -1e-3).any(axis=1)
        names = np.array([row.name for row in table.rows[block.rows]])
        found.variances.extend(names[(i == j) & (variances[i] < 0)].tolist())
        found.covariances.extend(names[blamed & ~arrow].tolist())
    return found


def notes(data: Data, model: Model, solution: Solution) -> list[str]:
    found, reasons = [*improper(solution.optimum).notes(), *model.notes, *data.notes()], []
    if solution.held:
        text = (
            f"Fixed at zero, and so counted in df: {listing(solution.held)}. Left free, the "
            "variance falls below zero and the search finds no maximum."
        )
        found.append(Note(text, kind=NoteKind.IMPROPER_SOLUTION))
    for group, part in enumerate(model.split(data)):
        absent = part.unlinked.diagonal()
        reasons += [gap.reason for gap in part.gaps if not absent[[gap.first, gap.second]].any()]
        if model.grouping and absent.any():
            text = (
                f"The group {str(model.grouping.labels[group])!r} never observes "
                f"{listing(compress(part.names, absent))}. Those moments are left out of df, and "
                "so are that group's parameters that bear on nothing else."
            )
            found.append(Note(text, kind=NoteKind.NOT_IDENTIFIED))
    if reasons:
        listed = abridged(list(dict.fromkeys(reasons)))
        text = f"Covariances that the data cannot show are left out of df: {listed}."
        found.append(Note(text, kind=NoteKind.NOT_IDENTIFIED))
    return found
