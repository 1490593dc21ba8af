"""Little's (1988) and Hartley and Hocking's (1971) tests of missing completely at random."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from mlmissing.plugin import (
    Bools,
    Calibration,
    ConvergenceError,
    Count,
    Data,
    Dataset,
    McarResult,
    Normal,
    Note,
    NoteKind,
    Patterns,
    Seed,
    Singular,
    Summaries,
    fit_moments,
    listing,
    remedy,
    seed_sequence,
    single_threaded_blas,
)
from mlmissing_plugins.multigroup.flips import Deviations, by_flips
from mlmissing_plugins.multigroup.misfit import cov_df, cov_misfit, mean_df, mean_misfit
from mlmissing_plugins.multigroup.permutation import NullDraws

LITTLE, HARTLEY_HOCKING = range(2)
_TITLES = ("Little's test of MCAR (means)", "Hartley-Hocking test of MCAR (means and covariances)")
MOST_SIMULATED_CELLS = 20_000_000
NO_PVALUE = (np.nan, np.nan, "nothing, as most rows have their own pattern")
NO_MAXIMUM = (
    "EM reaches no maximum of the likelihood, as too few rows observe some columns together. So "
    "the statistic is taken at moments that are shrunken towards no correlation. The p-value "
    "allows for that, but the chi-square table does not apply."
)


def little(
    data: Dataset | Summaries, *, permutations: Count | None = None, seed: Seed = 0
) -> McarResult:
    return _tests_of(data, permutations, seed).result(LITTLE)


def hartley_hocking(
    data: Dataset | Summaries, *, permutations: Count | None = None, seed: Seed = 0
) -> McarResult:
    return _tests_of(data, permutations, seed).result(HARTLEY_HOCKING)


def _tests_of(data: Data, permutations: int | None, seed: Seed) -> "McarTests":
    """The two tests of one dataset share their fit, and with one seed their permutations."""
    made = data.remember(_no_tests)
    if (permutations, seed) not in made or not isinstance(seed, int):
        rest, fit, notes = _fitted(data)
        made[permutations, seed] = McarTests([rest], fit and [fit], permutations, seed, notes)
    return made[permutations, seed]


def _no_tests(data: Data) -> dict[tuple[int | None, Seed], "McarTests"]:
    return {}


def _fitted(data: Data) -> tuple[Data, Normal | None, tuple[str, ...]]:
    """The data without any redundant columns, their fit if they have one, and notes on both."""
    patience = int(np.clip(1e8 // len(data.names) ** 3, 200, 2000))
    try:
        fit = fit_moments(data, tol=1e-6, max_iter=patience)
    except ConvergenceError:
        return data, None, (NO_MAXIMUM,)
    if not isinstance(fit, Singular):
        return data, fit.normal, ()
    columns = fit.relations.columns_to_exclude(data.coding)
    names = listing((data.coding.columns[c].name for c in columns), len(columns))
    text = f"{fit.relations.wording(data.coding)}, so the test leaves out {names}."
    rest, normal, notes = _fitted(data.without(columns, "redundant"))
    return rest, normal, (Note(text, kind=NoteKind.REDUNDANT_COLUMNS), *notes)


class McarTests:
    """Both tests, summed over substantive groups, each at its own saturated fit if it has one."""

    def __init__(
        self,
        parts: Sequence[Data],
        fits: Sequence[Normal] | None,
        permutations: int | None,
        seed: Seed,
        notes: tuple[str, ...] = (),
    ) -> None:
        self._parts, self._fits, self._permutations, self._notes = parts, fits, permutations, notes
        self._seed = root = seed_sequence(seed)
        self._exact = NullDraws(parts, fits, root) if fits else None
        self._rough = NullDraws(parts, None, root)

    def result(self, which: int) -> McarResult:
        statistic, df, n_counted, n_alone = 0.0, 0, 0, 0
        for misfit, patterns, is_counted in self._misfits(which):
            statistic, n_counted = statistic + misfit, n_counted + int(is_counted.sum())
            df += mean_df(patterns) + cov_df(patterns.missing[is_counted])
            n_alone += int((patterns.counts == 1).sum())
        design = self._parts[0].design
        facts = {
            "Rows": sum(part.nobs for part in self._parts),
            "Patterns": sum(int(part.n_patterns) for part in self._parts),
        }
        if which == HARTLEY_HOCKING:
            facts["Patterns with covariances"] = n_counted
        notes, calibrate = self._notes, partial(self._calibrate, which)
        if df and n_alone > facts["Rows"] / 2:
            notes = (_blindness(n_alone, facts["Rows"]), *notes)
            calibrate = calibrate if self._permutations else partial(Calibration, *NO_PVALUE)
        return McarResult(
            _TITLES[which],
            float(statistic) if df else 0.0,
            df,
            facts | design.settings,
            notes,
            calibrate if self._is_affordable else None,
            self._parts[0].notes if len(self._parts) == 1 else None,
            has_chi2=self._fits is not None and design.is_simple,
        )

    def _misfits(self, which: int) -> Iterator[tuple[float, Patterns, Bools]]:
        """Each group's statistic, its patterns, and which of those add their covariances."""
        has_covs = which == HARTLEY_HOCKING
        for each in self._deviations:
            yield each.statistic(has_covs), each.data.patterns, each.is_large & has_covs
        for part, fit in () if self._deviations else self._fitted_parts:
            moments = part.pattern_moments
            misfit = cov_misfit(moments, fit) if has_covs else np.full(len(moments.means), np.nan)
            yield (
                mean_misfit(moments, fit).sum() + np.nansum(misfit),
                moments.patterns,
                ~np.isnan(misfit),
            )

    @property
    def _fitted_parts(self) -> list[tuple[Data, Normal]]:
        return list(zip(self._parts, self._fits or self._rough.fits, strict=True))

    @cached_property
    def _deviations(self) -> list[Deviations]:
        """What the tests rest on under a design. There are none without one."""
        if self._parts[0].design.is_simple:
            return []
        return [Deviations(part.in_memory("This test"), fit) for part, fit in self._fitted_parts]

    @property
    def _is_affordable(self) -> bool:
        """Summary statistics can describe more rows than could ever be simulated."""
        cells = sum(part.nobs * len(part.names) for part in self._parts)
        return self._parts[0].has_rows or cells <= MOST_SIMULATED_CELLS

    def _calibrate(self, which: int) -> Calibration:
        with single_threaded_blas():
            if self._deviations:
                has_covs = which == HARTLEY_HOCKING
                return by_flips(self._deviations, has_covs, self._permutations, self._seed)
            if self._exact:
                with suppress(ConvergenceError):
                    return self._exact.calibrate(which, self._permutations)
            return self._rough.calibrate(which, self._permutations)


def _blindness(n_alone: int, n_rows: int) -> Note:
    text = (
        f"This test can tell little or nothing here: {n_alone:,} of the {n_rows:,} rows have a "
        "pattern of holes that no other row has, and such a row adds about as much to the "
        "statistic whether or not its holes are random."
    )
    advice = remedy("Use {method}, which is made for scattered holes.", method="indicators")
    return Note(text, advice, kind=NoteKind.LITTLE_POWER)
