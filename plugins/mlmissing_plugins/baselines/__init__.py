"""The methods that better ones are measured against: deletion, and filling in the mean."""

from mlmissing.plugin import Estimator, Imputer, hookimpl
from mlmissing_plugins.baselines import listwise, mean, pairwise


@hookimpl
def mlmissing_estimators() -> list[Estimator]:
    complete = "A baseline: only the complete rows"
    available = "A baseline: each moment from the rows that have it"
    return [
        Estimator(
            "listwise",
            complete,
            listwise.estimate,
            citation="listwise deletion",
            honours_design=True,
        ),
        Estimator(
            "pairwise",
            available,
            pairwise.estimate,
            citation="pairwise deletion",
            honours_design=True,
        ),
    ]


@hookimpl
def mlmissing_imputers() -> list[Imputer]:
    description = "A baseline: each column's observed mean"
    return [Imputer("mean", description, mean.impute, citation="mean imputation", new_rows=True)]
