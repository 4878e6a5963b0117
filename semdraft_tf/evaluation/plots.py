"""Matplotlib figures. User-supplied labels are never parsed as math text."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

Series = Mapping[str, Mapping[str, float]]
"""Y values by system name, then by x-axis label. All systems have the same labels."""

_LEGEND_WIDTH = 70
_MARKERS = "osD^vP<X>"


class Plot(Figure):
    """A Matplotlib figure that a notebook renders without pyplot, which would keep a reference.

    Args:
        width: the width in inches.
        height: the height in inches.
    """

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def _create_series_plot(series: Series, x_label: str, y_label: str) -> Plot:
    """Create a plot with labeled axes, no data, and extra height for each line of the legend."""
    plot = Plot(7, 3.8 + 0.22 * len("\n".join(_wrap_names(series)).splitlines()))
    axes = plot.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    return plot


def _wrap_names(series: Series) -> list[str]:
    return [textwrap.fill(name, _LEGEND_WIDTH) for name in series]


def _add_ticks_and_legend(plot: Plot, handles: list[Any], series: Series) -> Plot:
    tick_labels = list(next(iter(series.values())))
    plot.axes[0].set_xticks(range(len(tick_labels)), tick_labels)
    legend = plot.legend(handles, _wrap_names(series), loc="outside upper center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return plot


def plot_lines(series: Series, x_label: str, y_label: str) -> Plot:
    """Return a line chart with one line per system in `series`."""
    plot = _create_series_plot(series, x_label, y_label)
    handles = [
        plot.axes[0].plot(list(values.values()), marker=_MARKERS[index % len(_MARKERS)])[0]
        for index, values in enumerate(series.values())
    ]
    return _add_ticks_and_legend(plot, handles, series)


def plot_bars(series: Series, x_label: str, y_label: str) -> Plot:
    """Return a grouped bar chart with one color per system in `series`."""
    plot = _create_series_plot(series, x_label, y_label)
    axes, bar_width, handles = plot.axes[0], 0.8 / len(series), []
    for index, values in enumerate(series.values()):
        x_positions = np.arange(len(values)) + (index + 0.5) * bar_width - 0.4
        handles.append(axes.bar(x_positions, list(values.values()), bar_width))
        axes.bar_label(handles[-1], fmt="%.1f", fontsize=8)
    axes.margins(y=0.1)
    return _add_ticks_and_legend(plot, handles, series)


def plot_panels(
    panels: Mapping[str, Mapping[str, Sequence[float]]], x: Sequence[float], x_label: str
) -> Plot:
    """Return a grid of subplots. `panels[title][curve_name]` holds one y value per value of `x`."""
    row_count = 1 if len(panels) <= 3 else 2
    column_count = -(-len(panels) // row_count)
    plot = Plot(3.4 * column_count, 2.6 * row_count)
    for index, (title, curves) in enumerate(panels.items(), 1):
        axes = plot.add_subplot(row_count, column_count, index, title=title, xlabel=x_label)
        for name, values in curves.items():
            axes.plot(x, values, marker=".", label=name, color=f"C{int(name == 'validation')}")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, fontsize=8)
    return plot


def plot_heatmap(
    weights: NDArray[np.float32], y_labels: Sequence[str], x_labels: Sequence[str], title: str
) -> Plot:
    """Return a heatmap of `weights`, [target_length, source_length], from 0 to their maximum."""
    plot = Plot(3.2 + 0.25 * len(x_labels), 2.2 + 0.25 * len(y_labels))
    axes = plot.add_subplot(title=title, xlabel="Source", ylabel="Translation")
    plot.colorbar(axes.imshow(weights, cmap="Blues", vmin=0, aspect="auto"))
    axes.set_xticks(range(len(x_labels)), x_labels, rotation=90, parse_math=False)
    axes.set_yticks(range(len(y_labels)), y_labels, parse_math=False)
    return plot
