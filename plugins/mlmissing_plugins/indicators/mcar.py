"""The test itself, with family-wise p-values from the largest statistic of each shuffle."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlmissing.plugin import (
    Bools,
    Calibration,
    Count,
    Dataset,
    Floats,
    Ints,
    McarResult,
    Note,
    NoteKind,
    Seed,
    abridged,
    listing,
    require_memory,
    seed_sequence,
)
from mlmissing_plugins.indicators.flips import DesignRelations
from mlmissing_plugins.indicators.relations import Relations
from mlmissing_plugins.indicators.scores import Score, indicators_of, scores_of

TITLE = "Indicators test of MCAR (holes against observed values)"
LEVEL = 0.05
FEWEST_LISTED, MOST_NAMED = 5, 4
TIED = 1e-4
"""Statistics that differ by less than this share of their size count as equal."""
FAMILY_WISE = "The pvalue of each relation allows for all the relations that were tested."


class Relation(NamedTuple):
    """The holes of some columns, or of any, are commoner on one `side` of another `column`."""

    holes: tuple[Hashable, ...]
    column: Hashable
    side: str
    correlation: float
    pvalue: float


@dataclass(frozen=True, repr=False)
class IndicatorsResult(McarResult):
    """Its statistic is that of the strongest relation, and `tables["Relations"]` names them."""

    n_statistics: int = 1

    @property
    def pvalue_chi2(self) -> float:
        """The strongest relation's p-value from the table, with Bonferroni's correction."""
        return min(1.0, self.n_statistics * super().pvalue_chi2)


def indicators(data: Dataset, *, permutations: Count | None = None, seed: Seed = 0) -> McarResult:
    require_memory(12 * data.values.size, "The test", "Test fewer rows or columns.")
    holes, scores, root = indicators_of(data), list(scores_of(data)), seed_sequence(seed)
    relate = Relations if data.design.is_simple else partial(DesignRelations, design=data.design)
    relations = relate([h.values for h in holes], [s.values for s in scores]) if holes else None
    facts = {"Rows": data.nobs, **data.design.settings}
    if relations is None or not relations.varies.any():
        return McarResult(TITLE, 0.0, 0, facts, describe_data=data.notes)

    statistics = relations.statistics()
    pairs = _strongest_first(statistics, relations.varies, scores)
    ranked, rng = statistics[*pairs], np.random.default_rng(root)
    exceeding, n = np.zeros(len(ranked), np.int64), 0
    while n < permutations if permutations else not _are_clear(exceeding, n):
        exceeding += relations.statistics(rng).max() >= ranked * (1 - TIED)
        n += 1

    pvalues = (exceeding + 1) / (n + 1)
    listed = pairs[:, : max(FEWEST_LISTED, (pvalues <= LEVEL).sum())]
    correlations = relations.correlations[*listed]
    found = [
        Relation(
            tuple(holes[i].columns),
            scores[j].column,
            scores[j].large if r > 0 else scores[j].small,
            abs(r),
            p,
        )
        for i, j, r, p in zip(*listed, correlations, pvalues, strict=False)
    ]
    return IndicatorsResult(
        TITLE,
        float(ranked[0]),
        1,
        {**facts, "Relations tested": len(ranked)},
        (*_related_holes(found), FAMILY_WISE),
        calibrate=partial(Calibration.of_draws, int(exceeding[0]), n, relations.kind, root),
        describe_data=data.notes,
        tables={"Relations": _table(found)},
        n_statistics=int(relations.varies.sum()),
    )


def _strongest_first(statistics: Floats, varies: Bools, scores: Sequence[Score]) -> Ints:
    """Two rows: each indicator, and each column's score that is most strongly related to it."""
    order = np.argsort(-statistics[varies], kind="stable")
    pairs = np.array(np.nonzero(varies))[:, order]
    columns = pd.Series([score.column for score in scores]).factorize()[0]
    return pairs[:, ~pd.Series(pairs[0] * len(scores) + columns[pairs[1]]).duplicated()]


def _are_clear(exceeding: Ints, n: int) -> bool:
    """Whether `n` shuffles are enough to judge every relation. The two smallest counts decide."""
    deciding = exceeding[0], *exceeding[exceeding > 0][:1]
    return all(Calibration.is_clear(int(count), n) for count in deciding)


def _table(found: Sequence[Relation]) -> pd.DataFrame:
    rows = [(abridged([*map(str, holes)], 3) or "(any column)", *rest) for holes, *rest in found]
    headings = ["holes_in", "commoner_where", "is", "correlation", "pvalue"]
    return pd.DataFrame(rows, range(1, len(rows) + 1), headings)


def _related_holes(found: Sequence[Relation]) -> list[Note]:
    """A note that gives each indicator's strongest relation, if any is significant."""
    named: set[tuple[Hashable, ...]] = set()
    affected: dict[str, list[Hashable]] = {}
    for holes, column, side, _, pvalue in found:
        if pvalue <= LEVEL and holes not in named:
            named.add(holes)
            affected.setdefault(f"where {listing([column])} is {side}", []).extend(holes)
    phrases = [
        f"{f'in {listing(names, MOST_NAMED)}' if names else 'overall'} {where}"
        for where, names in affected.items()
    ]
    text = f"Holes are commoner {abridged(phrases, MOST_NAMED)}."
    return [Note(text, kind=NoteKind.RELATED_HOLES)] if phrases else []
