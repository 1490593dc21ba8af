"""From the model that suits a column within clusters, to one that has the clusters too."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from mlmissing.plugin import Floats, Ints
from mlmissing_plugins.chained import priors
from mlmissing_plugins.chained.linear import LinearModel
from mlmissing_plugins.chained.logit import LogitModel
from mlmissing_plugins.chained.means import Members
from mlmissing_plugins.chained.mixed_linear import MixedLinearModel
from mlmissing_plugins.chained.mixed_logit import PRIOR_SD, MixedLogitModel
from mlmissing_plugins.chained.selection import MOST_WEAK, Pilot
from mlmissing_plugins.chained.stepwise import select
from mlmissing_plugins.chained.target import Target
from mlmissing_plugins.chained.terms import Role

FEW_HOLES, FEW_SEEN, REFIT_EVERY = 0.02, 4, 3
FEWEST_MEANS, MOST_MEANS = 5, 20
"""Only the strongest means enter, if they are more than this or than half of the clusters."""
LOGIT_PENALTY = 0.25
"""The least penalty of a logit's slope between clusters, which is a prior SD of 2."""
EFFECTS_SEED = 5_204_918_377


@dataclass(frozen=True)
class Nesting:
    """A pilot fit of the clusters' effects on some outcomes, in a target's thinned `rows`.

    With the effects taken off, the rows are independent, and terms are chosen as at one level.
    """

    pilot: Pilot
    target: Target
    rows: Ints
    outcomes: Floats
    effects: Floats
    """Outcomes × clusters."""

    @classmethod
    def of(cls, pilot: Pilot, target: Target, outcomes: Floats, rows: Ints) -> "Nesting | None":
        if (clusters := pilot.data.clusters) is None or pilot.data.is_own(target.column):
            return None
        design = pilot.design(pilot.main_terms(target).strong, rows)
        residuals = outcomes - _slopes(design, outcomes, np.ones(len(design))) @ design
        effects, _ = clusters.draw_effects(residuals.T, rows, np.random.default_rng(EFFECTS_SEED))
        effects -= effects[clusters.of_row[rows]].mean(axis=0)
        return cls(pilot, target, rows, outcomes, effects.T)

    @property
    def of_row(self) -> Ints:
        """The cluster of each of the target's rows."""
        return self._members.of_row[self.target.rows]

    def at(self, rows: Ints) -> Floats:
        """Outcomes × rows: the effects of these rows' clusters."""
        return self.effects[:, self._members.of_row[rows]]

    def linear(self, model: LinearModel, k: int) -> MixedLinearModel:
        """The model is of the `k`th outcome."""
        terms, penalties, n_between = self._terms(model.terms, model.penalties[None], [k])
        data, members = self.pilot.data, self._members
        holes = data.missing[self.target.column]
        new = holes[(holes >= data.n_fitted) & members.is_member[holes]]
        by_cluster, order = None, self.of_row.argsort(kind="stable")
        if len(model.root_weights):
            starts = self.of_row[order].searchsorted(np.arange(members.n_fitted + 1))
            by_cluster = self.target.rows[order], model.root_weights[order], starts
        return MixedLinearModel(
            **vars(replace(model, terms=terms, penalties=penalties[0])),
            n_between=n_between,
            absent=np.append(self.target.other_rows, new),
            by_cluster=by_cluster,
            n_clusters=len(members.sizes),
            refit_every=self._refit_every,
        )

    def logit(self, model: LogitModel, variances: Floats) -> MixedLogitModel:
        """`variances` are each split's p(1 − p), which turns a linear penalty into a logit's."""
        terms, penalties, k = self._terms(model.terms, model.penalties, slice(None))
        penalties[:, 1:k] = np.maximum(penalties[:, 1:k] * variances, LOGIT_PENALTY)
        penalties = np.pad(penalties, [(0, 0), (0, 1)], constant_values=PRIOR_SD**-2)
        cells, members = self.pilot.data.numbers[:, self.target.column], self._members
        rows = np.flatnonzero(members.is_member & np.isin(cells, model.levels))
        order, weights = model.levels.argsort(), np.ones(len(cells))
        weights[self.target.rows] = model.weights
        return MixedLogitModel(
            **vars(replace(model, terms=terms, penalties=penalties)),
            n_between=k,
            seen_rows=rows,
            seen_levels=order[model.levels.searchsorted(cells[rows], sorter=order)],
            seen_weights=weights[rows],
            n_clusters=len(members.sizes),
            refit_every=self._refit_every,
        )

    def _terms(
        self, chosen: list[int], penalties: Floats, used: list[int] | slice
    ) -> tuple[list[int], Floats, int]:
        """The terms, their penalties, and how many of them are the same through each cluster.

        Those come first: the constant, the own columns and the others' means. Their prior comes
        from a regression with one row for each cluster, since only so many rows speak of them.
        """
        pilot, terms = self.pilot, self.pilot.terms
        is_within = [t > 0 and not all(map(pilot.data.is_own, terms.columns(t))) for t in chosen]
        within, kept = list(compress(chosen, is_within)), penalties[:, is_within]
        rows, means, variance = self._residuals(within, kept[0], used)

        own = [t for t in chosen[1:] if t not in within]
        strong = [t for t in own if terms.all[t].role != Role.USUAL]
        strong += self._strongest([terms.means[t] for t in within if t in terms.means], rows, means)
        columns = [terms.all[t].column for t in own if terms.all[t].role == Role.MAIN]
        candidates = strong + pilot.with_role(columns, Role.USUAL)[:MOST_WEAK]

        design, is_crowded = (
            pilot.design(candidates, rows),
            len(rows) < priors.CROWDED * (len(strong) + 1),
        )
        between = priors.penalties(design, means, len(strong), is_crowded)
        is_kept = np.isfinite(between)
        design, between = design[is_kept], between[is_kept]
        left = np.vdot(means, means - _slopes(design, means, between) @ design) / len(rows)
        # A penalty is in units of the residual variance, which is another at each level.
        between *= np.clip(variance / (left + 1e-12), 1e-4, len(self.rows) / len(rows))
        found = np.hstack([np.tile(np.append(0, between), (len(kept), 1)), kept])
        return [0, *compress(candidates, is_kept), *within], found, 1 + len(between)

    def _residuals(
        self, within: list[int], penalties: Floats, used: list[int] | slice
    ) -> tuple[Ints, Floats, float]:
        """What the terms `within` clusters leave of the `used` outcomes.

        That is a row of each cluster, the clusters' centred means, and the variance around those.
        """
        clusters = self._members.of_row[self.rows]
        _, first, of_row, sizes = np.unique(clusters, True, True, True)
        outcomes, design = self.outcomes[used], self.pilot.design(within, self.rows)
        slopes = _slopes(design, outcomes - self.at(self.rows)[used], penalties)
        residuals = outcomes - slopes @ design
        means = np.array([np.bincount(of_row, each) for each in residuals]) / sizes
        variance = np.sum((residuals - means[:, of_row]) ** 2) / max(len(of_row) - len(sizes), 1)
        return self.rows[first], means - means.mean(axis=1, keepdims=True), float(variance)

    def _strongest(self, terms: list[int], rows: Ints, outcomes: Floats) -> list[int]:
        if (k := len(terms)) <= (most := min(MOST_MEANS, max(len(rows) // 2, FEWEST_MEANS))):
            return terms
        both = np.vstack([self.pilot.design(terms, rows), outcomes])
        places = np.arange(k), np.arange(k, len(both))
        return [terms[j] for j in select(both @ both.T, *places, np.zeros(k), len(rows), most)]

    @property
    def _refit_every(self) -> int:
        """A few holes in well-observed clusters hardly feel the parameters, so those can wait."""
        target, members = self.target, self._members
        n_seen = np.bincount(self.of_row, minlength=len(members.sizes))[
            members.of_row[target.holes]
        ]
        has_few = len(target.other_rows) <= FEW_HOLES * len(target.rows) and not target.is_censored
        is_fitted = target.holes[0] < self.pilot.data.n_fitted
        return (
            REFIT_EVERY
            if has_few and is_fitted and np.mean(1 / (1 + n_seen)) < 1 / (1 + FEW_SEEN)
            else 1
        )

    @property
    def _members(self) -> Members:
        return self.pilot.data.remember(Members.of)


def _slopes(design: Floats, outcomes: Floats, penalties: Floats) -> Floats:
    """Outcomes × terms, by ridge regression."""
    products = design @ design.T + np.diag(penalties + 1e-9)
    return np.asarray(np.linalg.solve(products, design @ outcomes.T).T, np.float64)
