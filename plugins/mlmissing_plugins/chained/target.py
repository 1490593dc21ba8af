"""Which columns are drawn, in which rows, in what order, and from which predictors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlmissing.plugin import Floats, Identity, ImputationData, Ints, Treatment

HELD = 0.15
"""Columns that leave one of them less than this share of its variance hold it in place."""


class Target(NamedTuple):
    """A column whose holes the chains draw."""

    column: int
    treatment: Treatment
    rows: Ints
    """The rows that its regression is fitted to: the observed ones, then any censored ones."""
    other_rows: Ints
    """The rest of the fitted rows."""
    known: Floats
    holes: Ints
    """The rows that are drawn. A cluster's own column has one for each cluster, as `rows` has."""
    filled: Ints
    sources: Ints | slice
    """The rows that get a value, and which of the `holes` each takes it from."""
    places: Ints
    """Where the `filled` rows are among all of the column's holes."""
    limits: Floats
    predictors: list[int]
    is_own: bool

    @property
    def is_censored(self) -> bool:
        return len(self.rows) > len(self.known)


def targets_of(
    data: ImputationData, identities: Sequence[Identity], chosen: dict[int, set[int]]
) -> list[Target]:
    """The columns in the order of a sweep. If there are new rows, only those are drawn."""
    first_row = data.n_fitted * (data.n_fitted < len(data.values))
    places = [
        np.flatnonzero(~data.skipped(c) & (_deciding(data, c, rows) >= first_row))
        for c, rows in enumerate(data.missing)
    ]
    holes = [rows[own] for rows, own in zip(data.missing, places, strict=True)]
    barred, related = _barred_predictors(data, identities)
    derived = [data.position.get(each.name) for each in data.rules.derived]
    order = [c for c, rows in enumerate(holes) if len(rows) and c not in derived]
    order.sort(key=lambda c: min((len(holes[k]), holes[k][:1].sum(), k) for k in related[c]))

    # Columns that are missing wherever this one is, and are drawn right after it, say nothing
    # about its holes. Leaving them out makes a block, or monotone dropout, mix in one sweep.
    blocks: list[list[int]] = []
    for c in reversed(order):
        if blocks and (
            np.isin(holes[c], holes[blocks[-1][0]], assume_unique=True).all()
            and not data.censored(blocks[-1][0]).any()
            and not data.censored(c).any()
            and c not in chosen
            and c not in barred[blocks[-1][0]]
        ):
            blocks[-1].insert(0, c)
        else:
            blocks.append([c])
    for block in blocks:
        if not data.clusters or _is_worth_ordering(data, block):
            for k, c in enumerate(block):
                barred[c] |= set(block[k + 1 :])

    targets = []
    for c in order:
        rows, known = data.known(c)
        fitted = data.missing[c] < data.n_fitted
        is_censored, limits = data.censored(c), data.limits(c)
        columns = [
            k
            for k in range(data.numbers.shape[1])
            if k not in barred[c] and k in chosen.get(c, [k])
        ]
        drawn: Ints | slice = slice(None)
        sources = drawn
        if data.clusters and data.is_own(c):
            drawn, sources = np.unique(data.clusters.leaders(holes[c]), return_inverse=True)
        limits = limits if limits.shape[1] == 1 else limits[:, places[c][drawn]]
        targets.append(
            Target(
                c,
                data.treatments[c],
                np.append(rows, data.once(c, data.missing[c][fitted & is_censored])),
                data.once(c, data.missing[c][fitted & ~is_censored]),
                known,
                holes[c][drawn],
                holes[c],
                sources,
                places[c],
                np.ascontiguousarray(limits),
                columns,
                data.is_own(c),
            )
        )
    return targets


def _is_worth_ordering(data: ImputationData, block: list[int]) -> bool:
    """In clusters, the later columns' other rows do say a little about a hole in a row.

    That is given up only where the columns all but determine each other, as a price and its
    logarithm do, and so would never mix.
    """
    if all(map(data.is_own, block[:-1])):
        return True
    of = np.array(data.coding.column_of)
    values = data.values[: data.n_fitted, np.isin(of, block)]
    values, of = values[~np.isnan(values).any(axis=1)][:2000], of[np.isin(of, block)]
    if len(values) < 2 * len(of) + 2:
        return True
    ranks = np.array([np.sort(cells).searchsorted(cells) for cells in values.T])
    cov = np.cov(ranks) + 1e-3 * np.eye(len(of))
    precision = np.linalg.inv(cov)
    # A column's variance given the other columns, as a share of its whole variance.
    pairs = [np.ix_(of == c, of == c) for c in block]
    return any(np.trace(np.linalg.inv(precision[k])) < HELD * np.trace(cov[k]) for k in pairs)


def _deciding(data: ImputationData, c: int, rows: Ints) -> Ints:
    """The row that decides each hole. An old cluster's own value is not drawn again in new rows."""
    if data.clusters and data.is_own(c):
        return data.clusters.first[data.clusters.of_row[rows]]
    return rows


def _barred_predictors(
    data: ImputationData, identities: Sequence[Identity]
) -> tuple[list[set[int]], list[set[int]]]:
    """What must not predict each column, and the columns that it is drawn next to.

    A total or a derived column that predicted its own sources would hold them where they are. So
    would a question that predicted whether it was asked.
    """
    barred = [{c} for c in range(len(data.treatments))]
    related = [{c} for c in range(len(data.treatments))]
    for identity in identities:
        group = set().union(*(related[c] for c in identity.columns))
        for c in group:
            related[c] = group
        for c in identity.columns:
            barred[c] |= {identity.total} if identity.total is not None else set()
    links = [(skip.question, skip.condition.names) for skip in data.rules.skips]
    links += [(each.name, each.calculation.names) for each in reversed(data.rules.derived)]
    for name, sources in links:
        if name in data.position:
            for c in (data.position[source] for source in sources if source in data.position):
                barred[c] |= barred[data.position[name]]
    return barred, related
