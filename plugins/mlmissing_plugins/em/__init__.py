"""The EM algorithm: maximum-likelihood moments, and conditional-mean imputation."""

from mlmissing.plugin import Estimator, Imputer, hookimpl
from mlmissing_plugins.em.estimator import estimate
from mlmissing_plugins.em.imputer import impute


@hookimpl
def mlmissing_estimators() -> list[Estimator]:
    description = "Maximum-likelihood means and covariances by EM"
    citation = "the EM algorithm (Dempster, Laird and Rubin, 1977)"
    return [Estimator("em", description, estimate, citation=citation, honours_design=True)]


@hookimpl
def mlmissing_imputers() -> list[Imputer]:
    description = "Conditional means at the EM estimates; one imputation, not for pooling"
    citation = "conditional means at the EM estimates"
    return [
        Imputer("em", description, impute, citation=citation, conditional_means=True, new_rows=True)
    ]
