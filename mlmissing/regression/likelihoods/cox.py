"""Cox's partial likelihood, with Efron's rule for tied events, in time linear in the rows.

The distinct event times are numbered by stratum and then by time. A row is at risk over a run of
them, so every sum over a risk set is a running total.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mlmissing.arrays import Floats, Ints
from mlmissing.regression.likelihoods.base import Likelihood, Point, Response


class _RiskSets(NamedTuple):
    """Each row's relative risk; for each event, the `total` risk and the `mean` x at risk."""

    logs: Floats
    risks: Floats
    total: Floats
    mean: Floats


class Cox(Likelihood):
    """Tied events leave their risk set a share at a time, each with the mean of their weights."""

    has_intercept = False

    def __init__(self, response: Response) -> None:
        super().__init__(response)
        assert response.event is not None
        self.events = np.flatnonzero(response.event)
        keys = _keys(response, self.y)[self.events]
        self.times, time, ties = np.unique(keys, return_inverse=True, return_counts=True)
        order = np.argsort(time, kind="stable")
        self.events, self.time = self.events[order], time[order]
        self.firsts = ties.cumsum() - ties
        self.ties = ties[self.time]
        self.shares = (np.arange(len(time)) - self.firsts[self.time]) / self.ties
        self.event_weights = self._by_time(self.weights[self.events])[self.time] / self.ties
        edges = [0, *np.flatnonzero(np.diff(self.times.real)) + 1, len(self.times)]
        self.strata = [slice(*pair) for pair in pairwise(edges)]
        self.spans = self._spans(response)
        self.spans_by_time = self.spans.T.tocsr()

    def start(self, x: Floats) -> Floats:
        return np.zeros(x.shape[1])

    def at(self, x: Floats, params: Floats) -> Point:
        sets, weights = self._risk_sets(x, params), self.weights[self.events]
        expected = self.weights * sets.risks * self._exposure(self.event_weights / sets.total)
        return Point(
            params,
            float(weights @ sets.logs[self.events] - self.event_weights @ np.log(sets.total)),
            weights @ x[self.events] - expected @ x,
            (x.T * expected) @ x - (sets.mean.T * self.event_weights) @ sets.mean,
        )

    def scores(self, x: Floats, peak: Point) -> Floats:
        sets = self._risk_sets(x, peak.params)
        hazards = (self.event_weights / sets.total)[:, None]
        scores = self._exposure(hazards * sets.mean) - self._exposure(hazards) * x
        scores *= sets.risks[:, None]
        tied_mean = self._by_time(sets.mean)[self.time] / self.ties[:, None]
        scores[self.events] += x[self.events] - tied_mean
        return scores

    def row_logliks(self, index: Floats, response: Response, extra: Floats) -> Floats:
        """`extra` is the cumulative baseline hazard at each event time."""
        assert response.event is not None
        hazard = extra[self._last_time(response, response.values)]
        if response.entry is not None:
            hazard = hazard - extra[self._last_time(response, response.entry)]
        return np.asarray(response.event * index[..., 0] - hazard * np.exp(index[..., 0]))

    def cumulative_hazard(
        self, x: Floats, params: Floats, cov: Floats, new_x: Floats, new: Response
    ) -> tuple[Floats, Floats]:
        """That of new rows up to their times, and its variance (Tsiatis, 1981), as in `survfit`."""
        sets = self._risk_sets(x, params)
        hazards = self.event_weights / sets.total
        steps = np.column_stack([hazards, hazards / sets.total, hazards[:, None] * sets.mean])
        sums = self._spans(new) @ self._running(self._by_time(steps))
        risks = np.exp(new_x @ params + (0 if new.offset is None else new.offset))
        slopes = sums[:, :1] * new_x - sums[:, 2:]
        return risks * sums[:, 0], risks**2 * (sums[:, 1] + ((slopes @ cov) * slopes).sum(axis=1))

    def _drawn_extra(self, x: Floats, drawn: Point, rng: np.random.Generator) -> Floats:
        """Breslow's hazard, and then a 0 for the rows that leave before the first event."""
        risks = self.weights * np.exp(x @ drawn.params + self.offset)
        at_risk = self._running(self.spans_by_time @ risks, backwards=True)
        return np.append(self._running(self._by_time(self.event_weights) / at_risk), 0)

    def _risk_sets(self, x: Floats, params: Floats) -> _RiskSets:
        index = x @ params + self.offset
        risks = np.exp(index)
        weighted = np.column_stack([np.ones(len(x)), x]) * (self.weights * risks)[:, None]
        sums = self._running(self.spans_by_time @ weighted, backwards=True)
        if len(self.times) < len(self.events):
            tied = self._by_time(weighted[self.events])
            sums = sums[self.time] - self.shares[:, None] * tied[self.time]
        return _RiskSets(index, risks, sums[:, 0], sums[:, 1:] / sums[:, :1])

    def _exposure(self, values: Floats) -> Floats:
        """Each row's total of the events' `values`, over those for which it was at risk."""
        totals: Floats = self.spans @ self._running(self._by_time(values))
        totals[self.events] -= self._by_time((values.T * self.shares).T)[self.time]
        return totals

    def _by_time(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts)

    def _running(self, values: Floats, backwards: bool = False) -> Floats:
        """Running totals within each stratum, in place."""
        for stratum in self.strata:
            part = values[stratum][:: -1 if backwards else 1]
            np.add.accumulate(part, out=part)
        return values

    def _last_time(self, rows: Response, times: Floats) -> Ints:
        """The last event time of each row's stratum up to `times`, or −1 if there is none."""
        keys = _keys(rows, times)
        last = np.searchsorted(self.times, keys, side="right") - 1
        return np.where(self.times[last].real == keys.real, last, -1)

    def _spans(self, rows: Response) -> Any:
        """A sparse matrix: 1 at each row's last event time, and −1 at the last before its entry."""
        ends = [rows.values] if rows.entry is None else [rows.values, rows.entry]
        last = np.array([self._last_time(rows, times) for times in ends])
        end, row = np.nonzero(last >= 0)
        return csr_array((1.0 - 2 * end, (row, last[end, row])), (last.shape[1], len(self.times)))


def _keys(rows: Response, times: Floats) -> Any:
    """Complex numbers sort by their real part first: here by stratum, and then by time."""
    return (0 if rows.groups is None else rows.groups) + 1j * times
