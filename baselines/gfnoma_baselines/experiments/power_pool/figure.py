"""`pool.png`: the objective during training, each layer's delivery, and each layer's power."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib import ticker
from matplotlib.figure import Figure

from gfnoma_baselines.experiments.plotting import draw_layer_powers, encode_png
from gfnoma_baselines.experiments.power_pool.comparison import (
    CONTROL,
    FIXED_POWER,
    FRACTIONAL,
    Comparison,
    count_curve_episodes,
)
from gfnoma_baselines.experiments.power_pool.tables import format_powers, get_power_unit
from gfnoma_baselines.open_loop.objective import OBJECTIVES, Objective


class Curve(NamedTuple):
    """`get_curve_objective` against slots, on the first `count_curve_episodes` episodes."""

    label: str
    slots: Sequence[float]
    values: Sequence[float]
    drawstyle: str = "default"


def get_curve_objective(objective: str | None) -> Objective:
    """Return the quantity that a curve shows: the objective, or throughput without one."""
    return OBJECTIVES[objective or "throughput"]


def render_pool_png(comparison: Comparison, curve: Curve) -> bytes:
    """Plot `curve` against the comparison's rows on the same episodes, beside the pool's layers."""
    config, objective = comparison.config, get_curve_objective(comparison.pool.objective)
    figure = Figure(figsize=(14, 4.8), layout="constrained")
    axes, delivery_axes, layer_axes = figure.subplots(1, 3, width_ratios=(5, 4, 4))
    values = [value * objective.display_scale for value in curve.values]
    axes.plot(curve.slots, values, ".-", label=curve.label, drawstyle=curve.drawstyle, zorder=3)
    styles = {
        comparison.best_pool_name: "C7-",
        comparison.reference: "k-",
        comparison.subject: "C1--",
        FIXED_POWER: "C2:",
        FRACTIONAL: "C4-.",
        CONTROL: "C3-.",
    }
    for name, style in styles.items():
        if row := comparison.rows.get(name):
            width = 3.5 if name == FIXED_POWER else 1.3  # It often coincides with another row.
            value = objective.estimate_score(row.curve_report).mean * objective.display_scale
            axes.plot([0, max(*curve.slots, 1)], [value] * 2, style, lw=width, label=name)
            delivery_percent = [100 * entry.mean for entry in row.report.delivery_per_layer]
            layers = range(1, config.num_layers + 1)
            delivery_axes.plot(layers, delivery_percent, style, marker=".", lw=width)
    axes.set(xlabel="slots", ylabel=f"{objective.label} ({objective.unit})")
    axes.set_title(f"On the first {count_curve_episodes(config)} evaluation episodes")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    delivery_axes.set(xlabel="layer", ylabel="delivered (% of packets)", ylim=(0, 102))
    delivery_axes.set_title("Delivery in each layer")
    delivery_axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    delivery_axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=7, frameon=False)
    power_w = comparison.pool.power_w
    max_power_w = max(*config.power_levels_w, *power_w)
    labels = [f"{format_powers(config, [each])} {get_power_unit(config)}" for each in power_w]
    draw_layer_powers(layer_axes, config.layer_bounds_m, power_w, max_power_w, labels=labels)
    layer_axes.set_title("Transmit power in each layer")
    return encode_png(figure)
