"""The models of the predictors given each other, and the auxiliary columns' part in them.

The outcome's model is the analysis alone, so an auxiliary column a informs a predictor x through
the other factor. It may stand for the outcome y as well, and would then bring back the method's
relation of x to y. So it enters as a* = a − γy, where γ is its slope on y given the predictors.
As a* says nothing more about y, p(x | a, y) ∝ p(x | a*) · p(y | x).
"""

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
JITTER = 0.12
"""In residual SDs. The nearest donors alone are too few to hold the value that an outcome needs."""


class Covariates:
    def __init__(self, outcome: OutcomeModel) -> None:
        self.outcome, self.design, self.columns = outcome, outcome.design, outcome.columns
        columns, data = self.columns, self.columns.data
        self.auxiliaries = self._most_correlated()
        self._purged: dict[int, Floats] = {}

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

    def causes(self, rng: np.random.Generator) -> list[int]:
        """The auxiliary columns that act on the outcome, and so belong in its model.

        Given the predictors, such a column goes with the outcome's residual. One that stands for
        the outcome goes with the outcome itself.
        """
        columns, n = self.columns, self.columns.data.n_fitted
        chosen = [a for a in self.auxiliaries if columns.moved_by(a).isdisjoint(columns.outcome)]
        if not (chosen and columns.incomplete):
            return []
        self.outcome.draw_parameters(rng)
        own = [self.columns.features([a]) for a in chosen]
        plain = np.hstack([self.design.x[:, :1], self.columns.features(columns.predictors)])

        def misfit(more: Floats) -> Floats:
            x, values = np.hstack([plain, more])[:n], np.hstack(own)[:n]
            squares = ((values - x @ np.linalg.lstsq(x, values)[0]) ** 2).mean(axis=0)
            each = n * np.log(squares + 1e-6) + x.shape[1]
            return np.add.reduceat(each, np.cumsum([0, *(part.shape[1] for part in own[:-1])]))

        gain = misfit(self._outcome_features()) - misfit(self.outcome.residuals())
        return [a for a, each in zip(chosen, gain, strict=True) if each > EVIDENCE]

    def candidates(self, c: int, count: int, rng: np.random.Generator) -> Floats:
        """Count × holes. The model is fitted to all rows, as the observed ones are selected."""
        moved = self.columns.moved_by(c)
        purged = (self._purged[a] for a in self._informative[c])
        predictors = np.hstack([self.design.without(moved), *purged])
        index, sampler, sd = self._model(c, predictors, np.arange(self.columns.data.n_fitted), rng)
        rows, limits = self.columns.holes[c], self.columns.limits(c)
        limits = limits if limits.shape[1] == 1 else np.tile(limits, count)
        wanted = np.tile(index[rows], (count, 1))
        if isinstance(sampler, NormalErrors):  # Few pass a limit, and truncating is slow.
            mean, treatment = wanted[:, 0], sampler.treatment
            drawn = mean + sd * rng.standard_normal(len(mean))
            return within_limits(treatment, drawn, mean, sd, limits, rng).reshape(count, -1)
        if isinstance(sampler, Donors):
            wanted += JITTER * sd * rng.standard_normal(wanted.shape)
        return sampler.draw(wanted, limits, rng).reshape(count, -1)

    def purge_auxiliaries(self, rng: np.random.Generator) -> None:
        """Bayesian bootstrap weights make γ a draw, and keep exact relations among the columns."""
        if not self.auxiliaries:
            return
        data, own = self.columns.data, [self.columns.features([a]) for a in self.auxiliaries]
        y, values = self._outcome_features(), np.hstack(own)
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

    def draw_auxiliaries(self, rng: np.random.Generator) -> None:
        """Draw their holes again in the rows that have changed."""
        columns, data = self.columns, self.columns.data
        for a in self._stale:
            others = [k for k in self.auxiliaries if k != a]
            parts = [self.design.x[:, 1:], self.columns.features(others)]
            if columns.moved_by(a).isdisjoint(columns.outcome):
                parts.append(self._outcome_features())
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

    def _outcome_features(self) -> Floats:
        values = np.hstack([self.columns.features(self.columns.outcome), self.outcome.features()])
        fitted = values[: self.columns.data.n_fitted]
        return (values - fitted.mean(axis=0)) / (fitted.std(axis=0) + 1e-300)  # type: ignore[no-any-return]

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
