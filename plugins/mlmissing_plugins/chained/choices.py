"""The models and predictors that the user chose for some columns."""

from collections.abc import Hashable, Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple

from mlmissing.plugin import Gap, ImputationData, OptionError, option, remedy, suggestion

MODELS = ("normal", "match", "logit", "tree")


class Choices(NamedTuple):
    """By a column's position: the name of its model, and the columns that may predict it."""

    models: dict[int, str]
    predictors: dict[int, set[int]]

    @classmethod
    def read(cls, data: ImputationData, models: Any, predictors: Any) -> "Choices":
        if isinstance(models, str):
            _check_model(models)
            chosen = {c: models for c, t in enumerate(data.treatments) if _suits(data, c, models)}
        else:
            chosen = _by_position(data, "models", models or {})
        for c, model in chosen.items():
            _check_model(model)
            if model == "tree" and data.clusters and not data.is_own(c):
                raise OptionError(
                    "A tree has no random intercepts, so it cannot impute "
                    f"{str(data.treatments[c].column.name)!r} in clusters. Choose another model."
                    + remedy("Or, if the rows are independent, use {cluster}.", cluster=False)
                )
            if not _suits(data, c, model):
                treatment = data.treatments[c]
                kind = "censored" if data.censored(c).any() else treatment.kind
                raise OptionError(
                    f"Column {str(treatment.column.name)!r} is {kind}, so it cannot have the model "
                    f"{model!r}. Choose another, or change its kind with " + option("treat") + "."
                )
        allowed = {
            c: set(
                _by_position(
                    data,
                    "predictors",
                    dict.fromkeys(names if isinstance(names, list | tuple | set) else [names]),
                )
            )
            for c, names in _by_position(data, "predictors", predictors or {}).items()
        }
        return cls(chosen, allowed)

    def gaps(self, data: ImputationData) -> list[Gap]:
        """The pairs that the choice of predictors leaves unrelated."""
        first, names = data.coding.first, list(data.position)
        return [
            Gap(first[k], first[c], f"{names[k]} is not among the predictors of {names[c]}")
            for c, allowed in self.predictors.items()
            for k in range(len(names))
            if len(data.missing[c]) and k != c and k not in allowed
        ]


def _by_position(data: ImputationData, name: str, given: Mapping[Hashable, Any]) -> dict[int, Any]:
    """A column that is constant in this group of rows needs no model and predicts nothing."""
    positions = {str(label): c for label, c in data.position.items()}
    positions |= {str(member): c for c, t in enumerate(data.treatments) for member in t.members}
    for label in given:
        if str(label) not in [*positions, *map(str, data.constants)]:
            raise OptionError(
                option(name)
                + f": no column {str(label)!r} is modelled. {suggestion(label, positions)}"
            )
    return {
        positions[str(label)]: value for label, value in given.items() if str(label) in positions
    }


def _check_model(model: str) -> None:
    if model not in MODELS:
        raise OptionError(f"There is no model {model!r}. {suggestion(model, MODELS)}")
    if model == "tree" and not find_spec("sklearn"):
        raise OptionError("Trees need scikit-learn. Install it, or choose another model.")


def _suits(data: ImputationData, c: int, model: str) -> bool:
    kind = data.treatments[c].kind
    if data.censored(c).any():
        return model == "normal"
    if kind in ("continuous", "limited"):
        return model != "logit"
    return model != "normal" and (kind, model) != ("nominal", "match")
