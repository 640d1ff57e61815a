"""The figures of a sweep, sized for one or two columns of a paper, and legible in greyscale."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gfnoma_baselines.experiments.plotting import escape_label
from gfnoma_baselines.experiments.sweep.points import format_value, is_number
from gfnoma_baselines.experiments.sweep.results import Sweep, get_display_unit

T = TypeVar("T")

_COLUMN_WIDTH_IN, _PAGE_WIDTH_IN, _FONT_SIZE_PT = 3.5, 7.16, 8
_MAX_PANELS, _MAX_LABELLED_VALUES = 12, 10
_MIN_LOG_RANGE = 20
# Okabe and Ito's colours. The three cycles have coprime lengths.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS, _LINE_STYLES = "os^DP", ("-", "--", "-.", ":")
_BOUND_STYLE: dict[str, Any] = {"marker": "v", "ms": 4, "linestyle": "none", "fillstyle": "none"}
_LOG_METRICS = ("packet_loss_rate", "drops", "failure", "energy_per_bit_j")
_AXIS_LABELS = {
    "arrival_rate": "Offered load (packets/slot)",
    "noise_dbm": "Noise power (dBm)",
    "num_subchannels": "Number of sub-channels",
    "spectral_efficiency_bps_hz": "Spectral efficiency (bit/s/Hz)",
    "goodput_bps": "Goodput (kbit/s)",
    "throughput_bps": "Throughput (kbit/s)",
    "energy_per_bit_j": "Energy per bit (µJ)",
    "reward_per_slot": "Team reward per slot",
    "returns": "Return per episode",
    "packets_per_slot": "Decoded packets per slot",
    "delivery": "Delivery ratio",
    "delivery_per_layer": "Delivery ratio",
    "drops": "Packet loss rate",
    "queued": "Fraction of packets still queued",
    "failure_rate": "Outage probability",
    "failure_rate_per_layer": "Outage probability",
    "failures": "Fraction of transmissions",
    "jain_index": "Jain's fairness index",
    "latency_slots": "Mean latency (slots)",
    "latency_quantiles_slots": "Latency (slots)",
}
_UNITS = {"bps_hz": "bit/s/Hz", "m_s": "m/s", "hz": "Hz", "db": "dB", "dbm": "dBm"}
_UNITS |= {"m": "m", "w": "W", "j": "J", "s": "s", "slots": "slots"}


def draw_metric(sweep: Sweep, metric: str) -> Figure:
    """Plot `metric` against the swept setting, with one panel for each of its entries.

    On a logarithmic axis, a mean of 0 is drawn as an open triangle at its interval's upper end.
    """
    entries, (_, scale) = _select_evenly(sweep.list_entries(metric)), get_display_unit(metric)
    scale = 1 if scale == 100 else scale  # Plots show fractions, not percentages.
    curves = scale * np.array([[sweep.get_estimates(p, e) for p in sweep.results] for e in entries])
    means, highs = curves[:, :, 0], curves[:, :, 2]
    shown = np.where(means == 0, highs, means)
    shown = shown[np.isfinite(shown) & (shown > 0)]
    is_logarithmic = bool(
        metric.startswith(_LOG_METRICS)
        and shown.size
        and shown.max() > _MIN_LOG_RANGE * shown.min()
    )
    figure, panels = _make_panels(
        [_format_panel_title(sweep, entry) for entry in entries],
        _format_axis_label(sweep.setting),
        _format_axis_label(metric.partition(".")[0]),
    )
    is_numeric = all(map(is_number, sweep.values))
    for axes, panel_curves in zip(panels, curves, strict=True):
        for index, (mean, low, high) in enumerate(panel_curves):
            style, x = _get_style(index), np.array(sweep.values if is_numeric else [], float)
            if not is_numeric:  # Categories are not joined, and their markers are side by side.
                style["linestyle"], count = "none", len(panel_curves)
                x = np.arange(len(mean)) + 0.5 * (index - (count - 1) / 2) / count
            if is_logarithmic:
                is_bound = (mean == 0) & (high > 0)
                axes.plot(x[is_bound], high[is_bound], color=style["color"], **_BOUND_STYLE)
                mean = np.where(mean == 0, np.nan, mean)
            errors = np.maximum([mean - low, high - mean], 0)
            axes.errorbar(x, mean, errors, capsize=1.5, elinewidth=0.6, capthick=0.6, **style)
        _format_setting_axis(axes, sweep.values, is_numeric)
    if is_logarithmic:
        panels[0].set_yscale("log")
    elif not (means < 0).any():
        panels[0].update_datalim([(0, 0)], updatex=False)  # So that the top margin scales too.
        panels[0].autoscale_view()
        panels[0].set_ylim(bottom=0)
    _add_legend(figure, sweep, is_numeric, is_logarithmic and bool((highs[means == 0] > 0).any()))
    return figure


def draw_latency(sweep: Sweep) -> Figure:
    """Plot the latency CDF at each value. A lost packet has an infinite latency."""
    indices = _select_evenly(range(len(sweep.values)))
    name, _, unit = _format_axis_label(sweep.setting).removesuffix(")").partition(" (")
    titles = [f"{name}: {format_value(sweep.values[index])} {unit}".strip() for index in indices]
    figure, panels = _make_panels(titles, "Latency (slots)", "CDF over arrived packets")
    results = [result for curve in sweep.results.values() for result in curve]
    max_slots = 1 + max(max(result.latency_distribution, default=1) for result in results)
    for axes, value_index in zip(panels, indices, strict=True):
        for index, curve in enumerate(sweep.results.values()):
            if curve[value_index].metrics:
                cdf = {0: 0.0} | curve[value_index].compute_latency_cdf()
                cdf[max_slots] = max(cdf.values())
                style = _get_style(index, markevery=slice(1, -1, math.ceil(len(cdf) / 8)))
                axes.step(list(cdf), list(cdf.values()), where="post", **style)
    panels[0].set(xlim=(0, max_slots), ylim=(0, 1.04))
    panels[0].xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    _add_legend(figure, sweep)
    return figure


def _select_evenly(items: Sequence[T]) -> list[T]:
    """Return up to `_MAX_PANELS` items, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(len(items), _MAX_PANELS))
    return [items[round(index)] for index in indices]


def _make_panels(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
    row_count = math.ceil(len(titles) / 4)
    column_count = math.ceil(len(titles) / row_count)
    size_in = (_PAGE_WIDTH_IN, 1.6 * row_count + 0.5) if titles[1:] else (_COLUMN_WIDTH_IN, 2.5)
    figure = Figure(size_in, layout="constrained")
    panels: list[Axes] = []
    for index, title in enumerate(titles):
        first = panels[0] if panels else None
        axes = figure.add_subplot(row_count, column_count, index + 1, sharex=first, sharey=first)
        has_x_label, has_y_label = index + column_count >= len(titles), index % column_count == 0
        axes.set_title(_wrap_text(title, 27), size=_FONT_SIZE_PT, y=1, pad=4)
        axes.set_xlabel(x_label if has_x_label else "", size=_FONT_SIZE_PT)
        axes.set_ylabel(y_label if has_y_label else "", size=_FONT_SIZE_PT)
        axes.tick_params(
            which="both",
            labelsize=_FONT_SIZE_PT - 1,
            labelbottom=has_x_label,
            labelleft=has_y_label,
            direction="in",
        )
        axes.grid(color="0.9", linewidth=0.5)
        panels.append(axes)
    return figure, panels


def _format_setting_axis(axes: Axes, values: Sequence[Any], is_numeric: bool) -> None:
    if not is_numeric:
        labels = [_wrap_text(format_value(value).replace(",", ", "), 16) for value in values]
        axes.set_xticks(range(len(values)), labels, rotation=90 * (len(values) > 5))
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif _is_geometric(values):
        axes.set_xscale("log")
        if len(values) <= _MAX_LABELLED_VALUES:
            axes.set_xticks(values, [f"{value:g}" for value in values])
            axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        is_integer = all(isinstance(value, int) for value in values)
        locator = ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=is_integer)
        axes.xaxis.set_major_locator(locator)


def _is_geometric(values: Sequence[float]) -> bool:
    """Return True if ascending `values` span a wide range, more evenly on a logarithmic axis."""
    if len(values) < 3 or values[0] <= 0 or values[-1] < _MIN_LOG_RANGE * values[0]:
        return False
    linear_gaps, log_gaps = np.diff(values), np.diff(np.log(values))
    return bool(log_gaps.min() / log_gaps.sum() > linear_gaps.min() / linear_gaps.sum())


def _get_style(index: int, **overrides: object) -> dict[str, Any]:
    return {
        "color": _COLORS[index % len(_COLORS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
        "markersize": 3.5,
        "linewidth": 1,
        **overrides,
    }


def _add_legend(
    figure: Figure, sweep: Sweep, has_lines: bool = True, has_bounds: bool = False
) -> None:
    """Add the legend above the panels, and enlarge the figure by its height."""
    labels = [_wrap_text(label, 50) for label in sweep.results]
    line_style = {} if has_lines else {"linestyle": "none"}
    handles = [Line2D([], [], **_get_style(index, **line_style)) for index in range(len(labels))]
    if has_bounds:
        labels.append("none observed: upper limit")
        handles.append(Line2D([], [], color="0.3", **_BOUND_STYLE))
    entry_width_in = 0.5 + 0.055 * max(len(line) for text in labels for line in text.split("\n"))
    row_count = math.ceil(len(labels) / max(figure.get_figwidth() // entry_width_in, 1))
    figure.legend(
        handles,
        labels,
        loc="outside upper center",
        ncols=math.ceil(len(labels) / row_count),
        fontsize=_FONT_SIZE_PT - 1,
        frameon=False,
        handlelength=2.8,
        columnspacing=1.2,
    )
    figure.set_figheight(figure.get_figheight() + 0.15 * row_count)


def _wrap_text(text: str, width: int) -> str:
    return escape_label(textwrap.fill(text, width, max_lines=3, placeholder=" ..."))


def _format_axis_label(name: str) -> str:
    """Return the label of a setting or a metric, by default from its name and its unit suffix."""
    if name in _AXIS_LABELS:
        return _AXIS_LABELS[name]
    suffix = next((suffix for suffix in _UNITS if name.endswith(f"_{suffix}")), "")
    words = name.removesuffix(f"_{suffix}").replace("num_", "number of ").replace("_", " ")
    label = words.capitalize().replace("Sic ", "SIC ").replace(" sic ", " SIC ")
    return f"{label} ({_UNITS[suffix]})" if suffix else label


def _format_panel_title(sweep: Sweep, entry: str) -> str:
    key = entry.partition(".")[2]
    if not key.isdigit():
        return key.replace("_", " ")
    layer, (bounds_m, *others) = int(key), {config.layer_bounds_m for config in sweep.configs}
    span = "" if others else f": {bounds_m[layer]:.4g}–{bounds_m[layer + 1]:.4g} m"
    return f"Layer {layer + 1}{span}"
