"""Imputation by chained equations: each column in turn is drawn given the others."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from mlmissing.plugin import Count, Fitted, ImputationData, Imputer, Schedule, Whole, hookimpl

BURN_IN, THIN = 5, 3


def impute(
    data: ImputationData,
    m: int,
    rng: np.random.Generator,
    *,
    models: Mapping[Hashable, str] | str | None = None,
    predictors: Mapping[Hashable, Sequence[Hashable]] | None = None,
    chains: Count = 4,
    burn_in: Whole | None = None,
    thin: Count | None = None,
) -> Fitted:
    # Imported here, since every plugin is loaded at start-up.
    from mlmissing_plugins.chained.choices import Choices
    from mlmissing_plugins.chained.imputer import sample

    schedule = Schedule(chains, BURN_IN if burn_in is None else burn_in, thin or THIN, bool(thin))
    return sample(data, m, rng, Choices.read(data, models, predictors), schedule)


@hookimpl
def mlmissing_imputers() -> list[Imputer]:
    imputer = Imputer(
        "chained",
        "Multiple imputation by chained equations, with a model chosen for each column",
        impute,
        citation="chained equations (van Buuren, 2007), with models chosen from the data",
        draws=True,
        new_rows=True,
        clusters=True,
        default_m=20,
        final=True,
        steps=("compatible", "skips", "identities", "derived"),
    )
    return [imputer]
