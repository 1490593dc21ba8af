"""The result of the unrestricted normal model, with its standard errors."""

from dataclasses import dataclass
from functools import partial
from typing import cast

from mlmissing.arrays import Floats
from mlmissing.data.dataset import Data
from mlmissing.data.design import ScoreSums
from mlmissing.errors import listing
from mlmissing.gaussian.em import Saturated, passes_over, rows_of
from mlmissing.gaussian.information import congruence, moment_covariance, natural, pack, unpack
from mlmissing.gaussian.sample import RowSample
from mlmissing.gaussian.singular import Singular, fit_moments
from mlmissing.notes import Note, NoteKind
from mlmissing.options import Seed
from mlmissing.results.moments import MomentEstimate
from mlmissing.results.sampling import Errors, sampling_covariance


def saturated_estimate(
    title: str,
    data: Data,
    fit: Saturated,
    *,
    se: Errors = "information",
    replications: int = 1000,
    seed: Seed = None,
) -> MomentEstimate:
    """The result, headed `title`, of a `fit` of unrestricted moments to `data`.

    `se`, `replications` and `seed` choose its errors, as in `sampling_covariance`.
    """
    errors = _SingularErrors(data, fit) if isinstance(fit, Singular) else _Errors(data, fit)
    sampling = sampling_covariance(
        data,
        se,
        information=errors.inverse_information,
        influence=errors.influence,
        refit=errors.refit,
        replications=replications,
        seed=seed,
    )
    notes = _redundancy_note(data, fit) if isinstance(fit, Singular) else ()
    return MomentEstimate(
        title, data, *fit.moments, fit.loglik, sampling, fit.convergence, notes=notes
    )


def _redundancy_note(data: Data, fit: Singular) -> tuple[Note]:
    columns = [data.coding.columns[c].name for c in fit.relations.columns_to_exclude(data.coding)]
    text = (
        f"Redundant: {listing(columns, len(columns))}. {fit.relations.wording(data.coding)}, in "
        "every row that observes them. The estimates use every cell and assume the same of all "
        "rows, so the covariance matrix is singular and there is no log-likelihood."
    )
    return (Note(text, kind=NoteKind.REDUNDANT_COLUMNS),)


@dataclass(frozen=True)
class _Errors:
    """The three sources of the sampling covariance of `pack(mean, cov)`."""

    data: Data
    fit: Saturated

    def inverse_information(self) -> Floats:
        matrix = RowSample.of(self.data, ridge=self.fit.ridge).information(self.fit.normal)
        return moment_covariance(matrix, self.fit.normal, self.data.unlinked)

    def influence(self) -> ScoreSums:
        """A row's influence on a moment is its score along that moment's row of the inverse."""
        at = self.fit.normal
        directions = natural(at, *unpack(self.inverse_information(), len(at.mean)))
        return RowSample.of(self.data).score_sums(at, directions)

    def refit(self, weights: Floats) -> Floats:
        rows = rows_of(self.data.in_memory("Weighting"), weights)
        found = fit_moments(self.data, rows, ridge=self.fit.ridge, start=self.fit, tol=1e-4)
        return pack(*found.moments)


@dataclass(frozen=True)
class _SingularErrors(_Errors):
    """They are those of the basis, carried over to all the variables."""

    fit: Singular

    def inverse_information(self) -> Floats:
        widen = congruence(self.fit.basis.slopes.T)
        return cast(Floats, widen.T @ self._of_basis() @ widen)

    def influence(self) -> ScoreSums:
        at, widen = self.fit.normal, congruence(self.fit.basis.slopes.T)
        directions = natural(at, *unpack(widen.T @ self._of_basis(), len(at.mean)))
        score = partial(self.fit.scores, directions)
        return self.data.score_sums(score, len(directions))

    def _of_basis(self) -> Floats:
        matrix = passes_over(self.data).total(self.fit.information)
        return moment_covariance(matrix, self.fit.normal, self.fit.basis.unlinked(self.data.gaps))
