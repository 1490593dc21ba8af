"""NORM-style imputation: data augmentation under the multivariate normal model."""

from mlmissing.plugin import Imputer, hookimpl
from mlmissing_plugins.norm.imputer import impute


@hookimpl
def mlmissing_imputers() -> list[Imputer]:
    description = "Multiple imputation by data augmentation"
    citation = "data augmentation under a multivariate normal model (Schafer, 1997)"
    return [
        Imputer(
            "norm",
            description,
            impute,
            citation=citation,
            default_m=20,
            draws=True,
            conditional_means=True,
            new_rows=True,
            clusters=True,
        )
    ]
