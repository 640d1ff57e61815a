"""Figs. 9 and 10(a): the learned power pools, and training with a deployed pool."""

import numpy as np

from gfnoma_baselines import power_pool
from gfnoma_baselines.experiments.paper.common import (
    COLORS,
    LAYERED,
    TUNED,
    compute_gain_percent,
    compute_optimum_kbps,
    make_reference_line,
    stack_throughputs,
)
from gfnoma_baselines.experiments.paper.panel import Panel, Plot, Series
from gfnoma_baselines.experiments.paper.runner import Experiment, ExperimentRunner

_CONTROL = "random policy"
_BUDGETS = (1 / 256, 1 / 64, 1 / 16, 1 / 4)


def _make_design_experiment(name: str) -> Experiment:
    """Return the training that `gfnoma pool` performs."""
    settings = power_pool.design_settings(LAYERED)
    return Experiment(name.lower(), LAYERED, settings=settings, extracts_pool=True)


def plot_learned_pools(runner: ExperimentRunner, name: str) -> Panel:
    """Build Fig. 9 for "DQN" or "DDQN", with a uniformly random policy's pool as the control."""
    control = Experiment("random", LAYERED, extracts_pool=True)
    results = runner.run({name: _make_design_experiment(name), _CONTROL: control})
    best, fixed = power_pool.best_pool(LAYERED), power_pool.best_fixed_power(LAYERED)
    best_kbps, fixed_kbps = (
        power_pool.evaluate_pool(pool).throughput_bps.mean / 1e3 for pool in (best, fixed)
    )
    layers, series = np.arange(1, LAYERED.num_layers + 1), []
    panel = Panel([], {"best pool (kbit/s)": best_kbps})
    for label, color in {name: COLORS[name], _CONTROL: "0.5"}.items():
        pools_w, pool_kbps = results[label]["pool_w"], results[label]["pool_kbps"]
        series.append(Series(label, layers, pools_w, color))
        median_seed = np.argsort(pool_kbps, kind="stable")[(len(pool_kbps) - 1) // 2]
        title = f"{label}, median seed\n{pool_kbps[median_seed] / best_kbps:.1%} of the best pool"
        panel.pools_w[title] = pools_w[median_seed]
        policy_kbps, level_counts = results[label]["kbps"], [len(set(row)) for row in pools_w]
        panel.summary[f"{label}: pool as deployed (% of best pool)"] = 100 * pool_kbps / best_kbps
        panel.summary[f"{label}: policy itself (% of best pool)"] = 100 * policy_kbps / best_kbps
        panel.summary[f"{label}: distinct levels in the pool"] = np.array(level_counts)
    series.append(Series("best pool", layers, np.array(best.power_w), "k", ":"))
    panel.plots.append(Plot("All seeds", "layer", series, "transmit power (W)"))
    panel.pools_w[f"best pool\n{best_kbps:.0f} kbit/s"] = best.power_w
    panel.summary["best fixed power (% of best pool)"] = 100 * fixed_kbps / best_kbps
    panel.summary["best pool: distinct levels"] = len(set(best.power_w))
    return panel


def compare_training_with_pool(runner: ExperimentRunner) -> Panel:
    """Build Fig. 10(a). Each seed deploys the pool that DDQN learned from it in Fig. 9(b).

    A training curve follows the exploration schedule, so it does not show how short training could
    be. Each point is therefore a complete run, with the schedule scaled to its budget.
    """
    learned_pools_w = runner.run_experiment(_make_design_experiment("DDQN"))["pool_w"].tolist()
    variants = {"with the pool": (learned_pools_w, "-"), "all levels": (None, "--")}
    results = runner.run(
        {
            (name, variant, budget): Experiment(
                name.lower(), LAYERED, budget=budget, pools_w=pools_w
            )
            for name in TUNED
            for variant, (pools_w, _) in variants.items()
            for budget in _BUDGETS
        }
    )
    series: list[Series] = []
    panel = Panel([Plot("Trained policies by budget", "slots of training", series, x_scale="log")])
    for name in TUNED:
        for variant, (_, line_style) in variants.items():
            points = [results[name, variant, budget] for budget in _BUDGETS]
            slots, kbps = [point["slots"][0, -1] for point in points], stack_throughputs(points)
            series.append(Series(f"{name}, {variant}", slots, kbps, COLORS[name], line_style))
            panel.summary |= series[-1].label_points("{name}, {x:,.0f} slots (kbit/s)")
        gains = compute_gain_percent(series[-2].values, series[-1].values)
        for slot_count, gain in zip(slots, gains.T, strict=True):
            panel.summary[f"{name}, {slot_count:,.0f} slots: gain of the pool (%)"] = gain
    series.append(make_reference_line("optimum", compute_optimum_kbps(LAYERED), series[0]))
    return panel
