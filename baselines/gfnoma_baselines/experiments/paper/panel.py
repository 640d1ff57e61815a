"""A panel's data, and its rendering as PNG and CSV."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gfnoma_baselines.experiments.plotting import draw_layer_powers, is_palette_png
from gfnoma_env import Config, Estimate
from gfnoma_env.evaluation.statistics import estimate_ratio

_MAX_MARKED_POINTS = 8
_CSV_COLUMNS = ("plot", "series", "x_axis", "x", "y_axis", "mean", "low", "high")


@dataclass(frozen=True)
class Series:
    """A line: measured `values[seeds, points]` at `x`, or exact `values[points]`."""

    name: str
    x: Sequence[float] | np.ndarray
    values: np.ndarray
    color: str
    line_style: str = "-"

    def estimate_means(self) -> list[Estimate]:
        """Return the mean over seeds at each point, with its 95% confidence interval."""
        return [estimate_mean(column) for column in self.values.T]

    def label_points(self, template: str) -> dict[str, np.ndarray | float]:
        """Return each point's values, keyed by `template` formatted with `name` and `x`."""
        points = zip(self.x, self.values.T, strict=True)
        return {template.format(name=self.name, x=x): values for x, values in points}


@dataclass(frozen=True)
class Plot:
    """The content of one pair of axes."""

    title: str
    x_label: str
    series: list[Series]
    y_label: str = "throughput (kbit/s)"
    x_scale: str = "linear"
    y_scale: str = "linear"


@dataclass
class Panel:
    """One panel of a figure in the paper.

    Attributes:
        plots: Drawn side by side.
        summary: The quantities that test the paper's claim: a value per seed, or an exact one.
        pools_w: Power pools of `layered` by title, drawn as rings to the left of the plots.
    """

    plots: list[Plot]
    summary: dict[str, np.ndarray | float] = field(default_factory=dict)
    pools_w: dict[str, Sequence[float]] = field(default_factory=dict)

    def draw_figure(self) -> Figure:
        """Draw the pools and the plots in one row."""
        config, pool_count = Config(), len(self.pools_w)
        widths = [3.0] * pool_count + [4.6 if pool_count else 5.6] * len(self.plots)
        figure = Figure((sum(widths) + 0.6, 3.8 if pool_count else 4.6), layout="constrained")
        row = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        edges_m = np.linspace(0, config.cell_radius_m, config.num_layers + 1).tolist()
        for axes, (title, power_w) in zip(row, self.pools_w.items(), strict=False):
            draw_layer_powers(axes, edges_m, power_w, max(config.power_levels_w))
            axes.set_title(title)
        for axes, plot in zip(row[pool_count:], self.plots, strict=True):
            _draw_plot(axes, plot)
        return figure

    def make_csv_rows(self) -> list[dict[str, object]]:
        """Return a row for each plotted point, followed by a row for each summary value."""
        rows: list[tuple[object, ...]] = [
            (plot.title, series.name, plot.x_label, float(x), plot.y_label, *_round_estimate(mean))
            for plot in self.plots
            for series in plot.series
            for x, mean in zip(series.x, series.estimate_means(), strict=True)
        ]
        for name, values in self.summary.items():
            rows.append(("", name, "", "", "", *_round_estimate(estimate_mean(values))))
        return [dict(zip(_CSV_COLUMNS, row, strict=True)) for row in rows]


def is_legacy_panel_file(path: Path) -> bool:
    """Return True for a panel's CSV or PNG from a release that wrote no manifest."""
    csv_path, header = path.with_suffix(".csv"), ",".join(_CSV_COLUMNS).encode() + b"\n"
    has_header = csv_path.is_file() and csv_path.read_bytes().startswith(header)
    return has_header and (path == csv_path or is_palette_png(path))


def estimate_mean(values: np.ndarray | float) -> Estimate:
    """Return the mean over seeds with Student's 95% interval, which is NaN for a single value."""
    return estimate_ratio(np.atleast_1d(values))


def _round_estimate(estimate: Estimate) -> list[float | None]:
    return [None if np.isnan(value) else float(f"{value:.6g}") for value in estimate]


def _draw_plot(axes: Axes, plot: Plot) -> None:
    for series in plot.series:
        mean, low, high = np.array(series.estimate_means()).T
        is_measured = series.values.ndim == 2
        marker = "o" if is_measured and len(mean) <= _MAX_MARKED_POINTS else ""
        line_format = marker + series.line_style
        axes.plot(series.x, mean, line_format, color=series.color, label=series.name, markersize=4)
        if is_measured:
            low = np.maximum(low, mean / 10 if plot.y_scale == "log" else 0)
            axes.fill_between(series.x, low, high, color=series.color, alpha=0.18, lw=0)
    axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
    axes.set(xscale=plot.x_scale, yscale=plot.y_scale)
    if len(plot.series[0].x) <= _MAX_MARKED_POINTS:
        axes.set_xticks(plot.series[0].x)
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    si_formatter = ticker.EngFormatter(places=0 if plot.x_scale == "log" else None, sep="")
    axes.xaxis.set_major_formatter(si_formatter if max(plot.series[0].x) >= 1000 else "{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False)
