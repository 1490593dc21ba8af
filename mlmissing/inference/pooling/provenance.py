"""What another library's model was fitted to, so that its imputations can check the analysis.

A completed table has the check in its `attrs`, and statsmodels and lifelines keep either the table
or one of its columns.
"""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from mlmissing.inference.pooling.models import kinds_of

CHECK = "mlmissing.check"
"""Where in `attrs` a completed table has its check."""
_FAMILIES = {"MNLogit": "multinomial", "OrderedModel": "ordinal", "PHReg": "cox"}
_FAMILIES |= dict.fromkeys(["Logit", "Probit", "Binomial"], "binomial")
_FAMILIES |= dict.fromkeys(["NegativeBinomial", "NegativeBinomialP"], "negative_binomial")
_FAMILIES |= {"Poisson": "poisson", "Gamma": "gamma", "InverseGaussian": "inverse_gaussian"}


def check_result(result: Any) -> list[str]:
    """Refuse a model that its imputations cannot support, or else give their notes on it."""
    model: Any = getattr(result, "model", None)
    data = getattr(model, "data", None)
    frame = getattr(data, "frame", None)
    for carrier in (frame, getattr(data, "orig_endog", None), getattr(result, "durations", None)):
        if callable(check := getattr(carrier, "attrs", {}).get(CHECK)):
            break
    else:
        return []
    if data is None:
        return list(check(*_lifelines(result))) if hasattr(result, "cluster_col") else []
    kinds = kinds_of(model) | kinds_of(getattr(model, "family", None))
    family = next((_FAMILIES[kind] for kind in kinds if kind in _FAMILIES), None)
    if not isinstance(frame, pd.DataFrame):
        return list(check(None, [*np.ravel(model.endog_names), *(model.exog_names or ())], family))
    text = str(model.formula)
    columns = [c for c in frame if re.search(rf"(?<!\w){re.escape(str(c))}(?!\w)", text)]
    if len(frame) != len(model.endog) and frame.index.is_unique:
        frame = frame.loc[model.data.row_labels]
    groups = getattr(result, "cov_kwds", {}).get("groups", getattr(model, "groups", None))
    cluster = _column_like(frame, groups)
    if "PHReg" in kinds:
        added = {"event": model.status, "strata": model.strata, "entry": model.entry}
        names = {part: _column_like(frame, values) for part, values in added.items()}
        columns += [name for name in names.values() if name is not None]
        if names["event"] is not None:
            time, _, terms = text.partition("~")
            text = _as_cox(time, terms, names["event"], [names["strata"]], names["entry"])
    elif "MixedLM" in kinds and cluster is not None:
        effects = set(model.data.exog_re_names or ()) - {cluster}
        slopes = "".join(f" + `{name}`" for name in frame if name in effects)
        text += f" + (1{slopes} | `{cluster}`)"
    offsets = _offsets(model, frame)
    if None in offsets.values():  # Without it, the formula is not the whole model.
        return list(check(None, columns, family, cluster))
    return list(check(" + ".join([text, *offsets]), [*columns, *offsets.values()], family, cluster))


def _offsets(model: Any, frame: pd.DataFrame) -> dict[str, Hashable]:
    """Each offset as a term, and its column. statsmodels keeps an exposure as its log."""
    numeric, found = frame.select_dtypes("number").astype(float), {}
    for values in (getattr(model, name, None) for name in ("offset", "exposure")):
        if values is None or not np.any(values):
            continue
        if (name := _column_like(numeric, values)) is not None:
            found[f"offset(`{name}`)"] = name
        else:
            name = _column_like(numeric.where(numeric > 0).apply(np.log), values)
            found[f"offset(log(`{name}`))"] = name
    return found


def _lifelines(fitter: Any) -> tuple[str, list[Hashable], str, Hashable]:
    names = list(fitter.params_.index.get_level_values(-1))
    terms = fitter.formula or " + ".join(f"`{name}`" for name in names)
    strata = np.ravel(fitter.strata).tolist()
    text = _as_cox(f"`{fitter.duration_col}`", terms, fitter.event_col, strata, fitter.entry_col)
    used = [part for name in names for part in re.split(r"[][():]", str(name))]
    return text, [fitter.duration_col, fitter.event_col, *used], "cox", fitter.cluster_col


def _as_cox(time: str, terms: str, event: Hashable, strata: list[Any], entry: Hashable) -> str:
    start = "" if entry is None else f"`{entry}`, "
    apart = "".join(f" + strata(`{name}`)" for name in strata if name is not None)
    return f"Surv({start}{time}, `{event}`) ~ {terms}{apart}"


def _column_like(frame: pd.DataFrame, values: Any) -> Hashable:
    """The column that holds these values, since a model keeps them and not their name."""
    if np.shape(values) != (len(frame),):
        return None
    return next((c for c, cells in frame.items() if cells.tolist() == list(values)), None)
