"""The analysis itself: a draw of its parameters, and the outcome's likelihood at them."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.data.design import sum_by
from mlmissing.imputation.samplers import Donors, calibrate
from mlmissing.imputation.steps.compatible.design import Design
from mlmissing.imputation.terms import FormulaTerms
from mlmissing.imputation.treatments import nearest
from mlmissing.regression.families import Family, events
from mlmissing.regression.likelihoods import Likelihood, Model, Response

_BY_LEVEL = ("binomial", "ordinal", "multinomial")
IMPOSSIBLE, STEP = -1e300, 1e-4


class OutcomeModel:
    """With clusters, a linear regression gets a random intercept whether or not it asks for one.

    A mediator's regression shares the design, less the columns that come `later`.
    """

    def __init__(self, design: Design, terms: FormulaTerms, later: Sequence[Hashable] = ()) -> None:
        self.design, self.columns, self.terms = design, design.columns, terms
        position = self.columns.data.position
        self.own = [position[name] for name in terms.formula.outcome.columns if name in position]
        self.later = {c for name in later for c in self.columns.tied_to(position[name])}
        self.clusters = self.columns.data.clusters if terms.is_linear else None
        self.family = terms.family
        if terms.is_linear:
            self.family = Family("mixed" if self.clusters else "gaussian", "identity")
        first = int(not self.family.takes_intercept)
        self._used = design.free_of(self.later) if later else slice(first, None)
        self.read_outcome()
        self._model: Model | None = None
        self._wider: Model | None = None

    def draw_parameters(self, rng: np.random.Generator) -> None:
        x = self.design.x[:, self._used]
        self._model = self._draw(self._likelihood, x, self._fitted, self._model, rng)

    def log_likelihood(self, moved: Mapping[int, Floats], rows: Ints, is_own: bool) -> Floats:
        """Candidates × rows. For a cluster's own column, it is that of each row's whole cluster."""
        model, index = self._model, self._index(moved, rows, is_own)
        assert model is not None
        with np.errstate(all="ignore"):
            loglik = model.loglik(index, self.response.take(rows)) * self._counts[rows]
            if is_own:
                loglik = self._by_cluster(model, loglik, index[..., 0], rows)
        # A candidate that leaves a term without a value has no chance.
        return np.where(np.isfinite(loglik), loglik, IMPOSSIBLE)

    def scores(self, moved: Mapping[int, Floats], rows: Ints) -> Floats:
        """The likelihood's slope in each index: candidates × rows × indices."""
        scores = self._scores(self._index(moved, rows, False), self.response.take(rows))
        return scores * self._counts[rows, None]

    def draw_holes(self, auxiliaries: Floats, rng: np.random.Generator) -> None:
        """The model, with the auxiliary columns added, gives an index for the column's sampler."""
        columns, (c,) = self.columns, self.columns.outcome
        data, holes, response = columns.data, columns.holes[c], self.response
        known = self._counts & ~np.isnan(data.numbers[:, c])
        known[data.missing[c][data.censored(c)]] = True  # Their draws are part of the outcome.
        rows = np.flatnonzero(known[: data.n_fitted])
        x = np.hstack([self.design.x[:, self._used], auxiliaries])
        likelihood = self.family.likelihood(response.take(rows))
        self._wider = model = self._draw(likelihood, x, rows, self._wider, rng)
        index = x @ model.slopes
        if self.clusters:
            effects = self._effects(model)
            index += (self.design.x[:, self.design.random] * effects).sum(axis=1, keepdims=True)

        treatment, values, wanted = data.treatments[c], columns.model[c][rows], index[holes]
        line = np.polyfit(response.values[rows], values, 1)
        is_straight = np.allclose(np.polyval(line, response.values[rows]), values)
        if treatment.points is not None or (self.terms.is_linear and is_straight):
            index = np.polyval(line, index) if treatment.points is None else index
            sampler = calibrate(treatment, index[rows], values, index[holes], rng)
        elif data.censored(c).any():
            return
        else:  # Donors need no link function, and keep the column's own spread.
            sampler = Donors(treatment, index[rows, 0], values, wanted[:, 0])
        columns.put(c, sampler.draw(index[holes], columns.limits(c), rng))
        self.read_outcome()

    def predict_holes(self, auxiliaries: Floats) -> None:
        """For a method of best predictions: least squares on the terms."""
        columns, c = self.columns, self.columns.outcome[0]
        draft, x = columns.draft, np.hstack([self.design.x, auxiliaries])
        if len(holes := columns.outcome_holes) and not columns.data.treatments[c].dummies:
            rows, known = columns.data.known(c)
            columns.put(c, x[holes] @ np.linalg.lstsq(x[rows], known)[0])
            draft.put(c, draft.possible(c, draft.cells[c]))

    def features(self) -> Floats:
        """What the likelihood sees of the outcome. For Cox, the event and the cumulative hazard."""
        values, event = self.response.values, self.response.event
        if event is None:
            return values[:, None]
        order = values.argsort()
        hazard = np.cumsum(event[order] / np.arange(len(order), 0, -1))
        return np.column_stack([event, hazard[np.searchsorted(values[order], values, "right") - 1]])

    def residuals(self) -> Floats:
        """Each row's score for its index. For Cox, the event and a log hazard."""
        model, response = self._model, self.response
        assert model is not None
        scores = self._scores(self.design.x[:, self._used] @ model.slopes, response)
        if response.event is None:
            return scores
        hazard = (response.event - scores[:, 0]).clip(0)
        return np.column_stack([response.event, np.log1p(hazard), np.log(0.1 + hazard)])

    def _index(self, moved: Mapping[int, Floats], rows: Ints, is_own: bool) -> Floats:
        """Candidates × rows × indices, with the random effects unless the column is an own one."""
        model, design, width = self._model, self.design, self.design.x.shape[1]
        assert model is not None
        slopes = np.zeros((width, model.slopes.shape[1]))
        slopes[self._used] = model.slopes
        if is_own or not self.clusters:
            return design.times(slopes, moved, rows)
        both = design.times(np.hstack([slopes, np.eye(width)[:, design.random]]), moved, rows)
        random = np.einsum("...k,...k->...", both[..., 1:], self._effects(model)[rows])
        return np.asarray(both[..., :1] + random[..., None])

    def _scores(self, index: Floats, response: Response) -> Floats:
        """By differences."""
        assert self._model is not None
        loglik, steps = self._model.loglik, STEP * np.eye(index.shape[-1])
        with np.errstate(all="ignore"):
            changes = [loglik(index + s, response) - loglik(index - s, response) for s in steps]
        scores = np.stack(changes, axis=-1) / (2 * STEP)
        return np.where(np.isfinite(scores), scores, 0)

    def _by_cluster(self, model: Model, loglik: Floats, index: Floats, rows: Ints) -> Floats:
        """Integrate the random effects out: add ½ s′Vs, as for the two-level normal model."""
        assert self.clusters is not None
        assert model.cov is not None
        sd = np.sqrt(model.extra)
        z = self.design.x[rows][:, self.design.random] * self._counts[rows, None] / sd
        of_row, n = np.unique(self.clusters.of_row[rows], return_inverse=True)[1], len(rows)
        n_clusters, q = of_row.max() + 1, z.shape[1]

        def totals(values: Floats) -> Floats:
            sums = sum_by(of_row, values.reshape(n, -1), n_clusters)
            return sums.reshape(n_clusters, *values.shape[1:])

        residuals = (self.response.values[rows] - index).T / sd
        s, a = totals(z[:, :, None] * residuals[:, None]), totals(z[:, :, None] * z[:, None])
        shared = (s * np.linalg.solve(np.eye(q) + model.cov @ a, model.cov @ s)).sum(axis=1) / 2
        return np.asarray(totals(loglik.T) + shared)[of_row].T

    def _effects(self, model: Model) -> Floats:
        """Those of each row's cluster."""
        assert self.clusters is not None
        assert model.effects is not None
        return model.effects[self.clusters.of_row]

    def _draw(
        self,
        likelihood: Likelihood,
        x: Floats,
        rows: Ints | slice,
        near: Model | None,
        rng: np.random.Generator,
    ) -> Model:
        if self.clusters is None:
            return likelihood.draw(x[rows], rng, near)
        z = self.design.x[rows][:, self.design.random]
        return likelihood.draw(x[rows], rng, near, z, len(self.clusters.sizes))

    def read_outcome(self) -> None:
        columns, terms, formula = self.columns, self.terms, self.terms.formula
        numbers = partial(
            terms.numbers, numbers_of=columns.numbers_of(columns.model_of(slice(None)))
        )
        event = entry = None
        groups = self.clusters.of_row if self.clusters else None
        if survival := formula.survival:
            values = numbers(survival.time)
            entry = numbers(survival.entry) if survival.entry else None
            event = np.ones(len(values))
            if set(survival.event.columns) <= set(terms.treatments):  # Or nothing is censored.
                event = events(numbers(survival.event), survival.event.expression.text)
            strata = [columns.draft.numbers_of(name) for name in formula.strata]
            groups = np.unique(strata, axis=1, return_inverse=True)[1].ravel() if strata else None
        else:
            values = np.prod([numbers(factor) for factor in formula.outcome.factors], axis=0)
        self._counts: Bools = columns.is_analysed & np.isfinite(values)
        """The rows whose outcome has a say."""
        rows = np.flatnonzero(self._counts[: columns.data.n_fitted])
        values = np.where(self._counts, values, values[rows[0]])
        if self.family.name in _BY_LEVEL:
            seen = ~np.isnan(columns.data.numbers[:, self.own][rows]).any(axis=1)
            values = nearest(np.unique(values[rows[seen]]), values).astype(np.float64)
        elif terms.is_linear:
            values = (values - values[rows].mean()) / (values[rows].std() or 1.0)
        self.response = Response(values, event=event, entry=entry, groups=groups)
        self._likelihood = self.family.likelihood(self.response.take(rows))
        self._fitted = slice(None) if len(rows) == len(values) else rows
