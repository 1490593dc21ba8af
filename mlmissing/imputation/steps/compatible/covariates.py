"""The models of the predictors given each other, and the auxiliary columns' part in them.

An auxiliary column a that acts on the outcome y joins the outcome's model. Any other informs a
predictor x through x's own model. It may stand for y as well, and would then bring back the
method's relation of x to y. So it enters as a* = a − γy, where γ is its slope on y given the
predictors. As a* says nothing more about y, p(x | a, y) ∝ p(x | a*) · p(y | x). The mediators
that come after x count as part of y.
"""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np

from mlmissing.arrays import Floats, Ints
from mlmissing.imputation.samplers import Donors, NormalErrors, Sampler, calibrate, within_limits
from mlmissing.imputation.steps.compatible.columns import moment
from mlmissing.imputation.steps.compatible.outcome import OutcomeModel
from mlmissing.imputation.steps.conditional import conditional

MOST_AUXILIARY, ROWS_PER_AUXILIARY = 40, 10
"""These count a category's levels. Past them, the most correlated columns are kept."""
OFTEN, ALWAYS = 0.1, 0.95
"""Shares of a column's holes in which an auxiliary column is missing too. If that is often, it is
drawn again with them. If always, it says nothing about them and would only hold them in place."""
NOT_NORMAL = 10.0
"""Residuals whose Jarque–Bera statistic is larger than this are matched to donors."""
EVIDENCE = 3.0
"""The gain in deviance at which an auxiliary column is taken to act on the outcome."""
JITTER = 0.12
"""In residual SDs. The nearest donors alone are too few to hold the value that an outcome needs."""
TAIL_SCORE, STRETCH = 1.5, 0.25
"""The normal score at which a tail starts, and the SD of the log of a stretch beyond it."""

Prior: TypeAlias = Callable[[Ints, int], Floats]
"""Gives so many candidates for a column in each of these rows: count × rows."""


class Covariates:
    def __init__(self, outcome: OutcomeModel) -> None:
        self.outcome, self.design, self.columns = outcome, outcome.design, outcome.columns
        columns, data = self.columns, self.columns.data
        self.auxiliaries = self._most_correlated()
        self._purged: dict[int, Floats] = {}
        self._slopes: dict[int, Floats] = {}
        """Each auxiliary column's slopes on the design."""

        drawn = {c: columns.holes[c] for c in columns.incomplete}
        drawn |= {c: data.missing[c] for c in columns.outcome if len(data.missing[c])}
        shares = {c: np.isnan(data.numbers[rows]).mean(axis=0) for c, rows in drawn.items()}
        self._informative = {
            c: [a for a in self.auxiliaries if share[a] < ALWAYS] for c, share in shares.items()
        }
        self._stale = [
            a
            for a in self.auxiliaries
            if columns.redrawn[columns.holes[a]].any()
            and any(share[a] > OFTEN for share in shares.values())
        ]

    def for_outcome(self) -> Floats:
        """The auxiliary variables that help to predict the outcome's own holes."""
        return self.columns.features(self._informative[self.columns.outcome[0]])

    def features(self, outcome: OutcomeModel) -> Floats:
        """What a model sees of its outcome, standardised."""
        values = np.hstack([self.columns.features(outcome.own), outcome.features()])
        fitted = values[: self.columns.data.n_fitted]
        return (values - fitted.mean(axis=0)) / (fitted.std(axis=0) + 1e-300)  # type: ignore[no-any-return]

    def causes(self, outcome: OutcomeModel, rng: np.random.Generator) -> list[int]:
        """The auxiliary columns that act on this outcome, and so belong in its model.

        Given the predictors, such a column goes with the outcome's residual. One that stands for
        the outcome goes with the outcome itself.
        """
        columns, n = self.columns, self.columns.data.n_fitted
        chosen = [a for a in self.auxiliaries if columns.moved_by(a).isdisjoint(columns.outcome)]
        chosen = [a for a in chosen if not columns.data.skipped(a).any()]
        if not (chosen and columns.incomplete):
            return []
        outcome.draw_parameters(rng)
        own = [columns.features([a]) for a in chosen]
        predictors = (c for c in columns.predictors if c not in outcome.later)
        plain = np.hstack([self.design.x[:, :1], columns.features(predictors)])

        def misfit(more: Floats) -> Floats:
            x, values = np.hstack([plain, more])[:n], np.hstack(own)[:n]
            squares = ((values - x @ np.linalg.lstsq(x, values)[0]) ** 2).mean(axis=0)
            each = n * np.log(squares + 1e-6) + x.shape[1]
            return np.add.reduceat(each, np.cumsum([0, *(part.shape[1] for part in own[:-1])]))

        gain = misfit(self.features(outcome)) - misfit(outcome.residuals())
        return [a for a, each in zip(chosen, gain, strict=True) if each > EVIDENCE]

    def prior(self, c: int, later: Collection[int], rng: np.random.Generator) -> Prior:
        """A predictor's model. It is fitted to imputed values too, as the rest are selected."""
        columns, treatment = self.columns, self.columns.data.treatments[c]
        moved, purged = columns.moved_by(c), [self._purged[a] for a in self._informative[c]]
        if later:
            after = self.design.free_of(moved) & ~self.design.free_of(later)
            purged = [
                (values - self.design.x[:, after] @ self._slopes[a][after]) * values.any(axis=0)
                for a, values in zip(self._informative[c], purged, strict=True)
            ]
        predictors = np.hstack([self.design.without({*moved, *later}), *purged])
        index, sampler, sd = self._model(c, predictors, columns.analysed_rows, rng)

        def candidates(rows: Ints, count: int) -> Floats:
            wanted, limits = np.tile(index[rows], (count, 1)), columns.limits(c)
            if limits.shape[1] > 1:
                limits = np.tile(limits[:, columns.holes[c].searchsorted(rows)], count)
            if isinstance(sampler, NormalErrors):  # Few pass a limit, and truncating is slow.
                drawn = wanted[:, 0] + sd * rng.standard_normal(len(wanted))
                drawn = within_limits(treatment, drawn, wanted[:, 0], sd, limits, rng)
            elif isinstance(sampler, Donors):
                wanted += JITTER * sd * rng.standard_normal(wanted.shape)
                drawn = self._with_tail(c, sampler.draw(wanted, limits, rng), limits, rng)
            else:
                drawn = sampler.draw(wanted, limits, rng)
            return drawn.reshape(count, -1)

        return candidates

    def purge_auxiliaries(self, rng: np.random.Generator) -> None:
        """Bayesian bootstrap weights make γ a draw, and keep exact relations among the columns."""
        if not self.auxiliaries:
            return
        data, own = self.columns.data, [self.columns.features([a]) for a in self.auxiliaries]
        y, values = self.features(self.outcome), np.hstack(own)
        if data.clusters:
            y = np.hstack([y, data.clusters.means(y)[data.clusters.of_row]])
        x = np.hstack([y, self.design.x])[: data.n_fitted]
        weighted = x.T * rng.standard_exponential(len(x))
        slopes = np.linalg.solve(
            weighted @ x + 1e-6 * np.eye(x.shape[1]), weighted @ values[: data.n_fitted]
        )
        values -= y @ slopes[: y.shape[1]]
        values *= values[: data.n_fitted].std(axis=0) > 0.01  # It was a function of the outcome.
        edges = np.cumsum([each.shape[1] for each in own[:-1]], dtype=int)
        self._purged = dict(zip(self.auxiliaries, np.hsplit(values, edges), strict=True))
        self._slopes = dict(zip(self._purged, np.hsplit(slopes[y.shape[1] :], edges), strict=True))

    def draw_auxiliaries(self, rng: np.random.Generator) -> None:
        """Draw their holes again in the rows that have changed."""
        columns, data = self.columns, self.columns.data
        for a in self._stale:
            others = [k for k in self.auxiliaries if k != a]
            parts = [self.design.x[:, 1:], columns.features(others)]
            if columns.moved_by(a).isdisjoint(columns.outcome):
                parts.append(self.features(self.outcome))
            censored = data.missing[a][data.censored(a) & (data.missing[a] < data.n_fitted)]
            fitted, rows = np.append(data.known(a)[0], censored), columns.holes[a]
            index, sampler, _ = self._model(a, np.hstack(parts), fitted, rng)
            drawn = sampler.draw(index[rows], columns.limits(a), rng)
            columns.put(a, np.where(columns.redrawn[rows], drawn, columns.model[a][rows]))
        if any(set(columns.outcome) & columns.moved_by(a) for a in self._stale):
            self.outcome.read_outcome()

    def _model(
        self, c: int, predictors: Floats, rows: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Sampler, float]:
        """A column's index in every row, what draws its values from that, and the residual SD."""
        columns, treatment = self.columns, self.columns.data.treatments[c]
        is_skewed = columns.curve(c) is not None and not treatment.textbook
        target = columns.variables(c, columns.model[c])[:, 1:] if is_skewed else None
        index, sd = conditional(columns.draft, c, predictors, rows, rng, target)
        rows = columns.data.once(c, rows)
        values, wanted = columns.model[c][rows], index[columns.holes[c]]
        is_free = treatment.points is None and not treatment.textbook
        if is_free and (is_skewed or _jarque_bera(values - index[rows, 0]) > NOT_NORMAL):
            return index, Donors(treatment, index[rows, 0], values, wanted[:, 0]), sd
        if treatment.points is None and not treatment.is_redrawn:
            return index, NormalErrors(treatment, sd), sd
        return index, calibrate(treatment, index[rows], values, wanted, rng), sd

    def _with_tail(self, c: int, drawn: Floats, limits: Floats, rng: np.random.Generator) -> Floats:
        """Smooth a long upper tail, since its largest values may be the very ones that are lost."""
        treatment, curve = self.columns.data.treatments[c], self.columns.curve(c)
        if curve is None or treatment.match == "exact" or treatment.high < np.inf:
            return drawn
        low, middle, start = np.interp([-TAIL_SCORE, 0, TAIL_SCORE], curve[1], curve[0])
        if start - middle <= middle - low:
            return drawn
        tail = np.flatnonzero(drawn > start)
        stretch = rng.lognormal(-(STRETCH**2) / 2, STRETCH, len(tail))
        own = limits if limits.shape[1] == 1 else limits[:, tail]
        drawn[tail] = treatment.possible(start + (drawn[tail] - start) * stretch, own)
        return drawn

    def _most_correlated(self) -> list[int]:
        columns, data = self.columns, self.columns.data
        sizes = np.diff(data.coding.first)[columns.others]
        room = min(MOST_AUXILIARY, data.n_fitted // ROWS_PER_AUXILIARY)
        if sizes.sum() <= room:
            return columns.others
        values = columns.draft.completed[: data.n_fitted]
        drawn = [c for c in [*columns.incomplete, *columns.outcome] if len(data.missing[c])]
        targets = np.hstack([values[:, data.coding.variables(c)] for c in drawn])
        x = self.design.without(drawn)[: data.n_fitted]
        targets = targets - x @ np.linalg.lstsq(x, targets)[0]
        strength = np.abs(values.T @ targets / np.linalg.norm(targets, axis=0).clip(1e-9)).max(1)
        order = np.argsort([-strength[data.coding.variables(c)].max() for c in columns.others])
        order = order[sizes[order] <= room]
        return [columns.others[k] for k in order[sizes[order].cumsum() <= room]]


def _jarque_bera(residuals: Floats) -> float:
    return len(residuals) * (moment(residuals, 3) ** 2 + (moment(residuals, 4) - 3) ** 2 / 4) / 6
