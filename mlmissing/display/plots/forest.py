"""Several methods' estimates and intervals, side by side.

Each method's table has a row per parameter, with `estimate`, `se`, `lower` and `upper`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from numpy.typing import ArrayLike

from mlmissing.display.plots import style
from mlmissing.display.plots.style import MOST_ROWS

Tables = Mapping[str, pd.DataFrame]
_ENDS = ["estimate", "lower", "upper"]


def forest(tables: Tables, parameters: Sequence[str], measure: str) -> Figure:
    """A panel for each parameter, since they seldom share a unit."""
    figure, every = style.panels(parameters, 0.6 + 0.2 * len(tables))
    figure.set_figheight(figure.get_figheight() + 0.3 * bool(measure))
    for axes, parameter in zip(every, parameters, strict=False):
        for number, table in enumerate(tables.values()):
            _intervals(axes, table.reindex([parameter]), [number], number)
        low, high = axes.get_xlim()
        if low - (high - low) / 2 < 0 < high + (high - low) / 2:
            axes.axvline(0, **style.GUIDE)
        axes.set(yticks=[], ylim=(len(tables) - 0.4, -0.6))
        axes.spines["left"].set_visible(False)
    _legend(figure, tables)
    style.caption(figure, measure, len(every), len(parameters), "parameters")
    return figure


def relative(tables: Tables, parameters: Sequence[str], reference: str) -> Figure:
    """One axis for all: the distance from the `reference` method, in its standard errors."""
    origin = tables[reference]
    unit = origin["se"].where(origin["se"] > 0)
    scaled = {
        method: table[_ENDS].sub(origin["estimate"], axis=0).div(unit, axis=0)
        for method, table in tables.items()
    }
    measure = f"Distance from {style.label(reference)}, in its standard errors"
    return _on_one_axis(scaled, parameters, 0, measure)


def ratios(tables: Tables, parameters: Sequence[str], measure: str) -> Figure:
    """The exponentials of the estimates, on a logarithmic axis that is cut at 1,000."""
    exponentials = {name: table[_ENDS].clip(-9, 9).apply(np.exp) for name, table in tables.items()}
    figure = _on_one_axis(exponentials, parameters, 1, measure)
    (axes,) = figure.axes
    axes.set_xscale("log")
    low, high = np.clip(axes.get_xlim(), 1e-3, 1e3)
    if high > 4 * low:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,)))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    axes.set_xlim(low, high)
    return figure


def _on_one_axis(tables: Tables, parameters: Sequence[str], null: float, measure: str) -> Figure:
    shown = list(parameters[:MOST_ROWS])
    figure = style.Plot(6.4, 1.2 + len(shown) * (0.09 + 0.075 * len(tables)))
    axes = figure.subplots()
    for number, table in enumerate(tables.values()):
        places = style.places(len(shown), number, len(tables))
        _intervals(axes, table.reindex(shown), places, number)
    style.striped_rows(axes, [*map(style.label, shown)])
    axes.axvline(null, **style.GUIDE)
    axes.tick_params(labelsize="small", top=True, labeltop=True)
    _legend(figure, tables)
    style.caption(figure, measure, len(shown), len(parameters), "parameters")
    return figure


def _intervals(axes: Axes, table: pd.DataFrame, places: ArrayLike, number: int) -> None:
    look = style.look(number)
    axes.hlines(places, table["lower"], table["upper"], look["color"], linewidth=1.3)
    axes.plot(table["estimate"], places, linestyle="", **look)


def _legend(figure: Figure, tables: Tables) -> None:
    marks = [Line2D([], [], **style.look(number)) for number in range(len(tables))]
    style.legend(figure, marks, list(tables))
