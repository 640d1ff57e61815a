"""Figs. 8(b) and 10(b): the gains over fixed power and over OMA, under each interpretation."""

import numpy as np

import gfnoma_env
from gfnoma_baselines import power_pool
from gfnoma_baselines.experiments.paper.common import (
    COLORS,
    LAYERED,
    SIX_DEVICES,
    SWEEP_BUDGET,
    TUNED,
    compute_gain_percent,
    compute_optimum_kbps,
    make_curve,
    make_reference_line,
)
from gfnoma_baselines.experiments.paper.panel import Panel, Plot
from gfnoma_baselines.experiments.paper.runner import Experiment, ExperimentRunner
from gfnoma_env import Config
from gfnoma_env.search.monte_carlo import MonteCarloEvaluator
from gfnoma_env.search.partitions import Subsets

_PAIRING_SAMPLE_COUNT = 16384


def compare_with_fixed_power(runner: ExperimentRunner) -> Panel:
    """Build Fig. 8(b), with the paper's six devices, and with the eight of its other figures."""
    panel = Panel([])
    for config in (SIX_DEVICES, LAYERED):
        max_w, best_w = max(config.power_levels_w), power_pool.best_fixed_power(config).power_w[0]
        at_max = config.replace(power_levels_w=[max_w])
        fixed = {
            f"all at {max_w:g} W": at_max,
            f"all at {best_w:g} W": config.replace(power_levels_w=[best_w]),
            f"all at {max_w:g} W, no sum-power limit": at_max.replace(max_subchannel_power_w=None),
        }
        configs = {"all levels": config} | fixed
        results = runner.run(
            {name: Experiment("ddqn", configs[name], budget=SWEEP_BUDGET) for name in configs}
        )
        series = [make_curve(name, results[name], f"C{i}") for i, name in enumerate(results)]
        title, pool_bps = f"{config.num_devices} devices", _compute_best_pool_bps(config)
        series.append(make_reference_line("best pool", pool_bps / 1e3, series[0]))
        panel.plots.append(Plot(f"DDQN with {title}", "slots", series))
        for name, fixed_config in fixed.items():
            learned = compute_gain_percent(results["all levels"]["kbps"], results[name]["kbps"])
            exact = compute_gain_percent(pool_bps / 1e3, compute_optimum_kbps(fixed_config))
            panel.summary[f"{title}, learned: gain over {name} (%)"] = learned
            panel.summary[f"{title}, exact: gain over {name} (%)"] = exact
    return panel


def _compute_best_pool_bps(config: Config) -> float:
    return gfnoma_env.optimum(
        config, power_pool_w=power_pool.best_pool(config).power_w
    ).throughput_bps


def compare_noma_with_oma(runner: ExperimentRunner) -> Panel:
    """Build Fig. 10(b), with the number of devices served under each access scheme."""
    oma_config = LAYERED.replace(access="oma")
    noma = runner.run(TUNED)
    oma = runner.run({name: Experiment(name.lower(), oma_config) for name in TUNED})
    systems = {"NOMA": (noma, "-"), "OMA": (oma, "--")}
    series = [
        make_curve(f"{name}, {system}", results[name], COLORS[name], line_style)
        for system, (results, line_style) in systems.items()
        for name in results
    ]
    panel = Panel([Plot("NOMA and OMA", "slots", series)])
    for name in TUNED:
        gain = compute_gain_percent(noma[name]["kbps"], oma[name]["kbps"])
        panel.summary[f"{name}: NOMA over OMA (%)"] = gain
        for system, (results, _) in systems.items():
            panel.summary[f"{name}, {system} (kbit/s)"] = results[name]["kbps"]
            panel.summary[f"{name}, {system}: devices served"] = results[name]["served"]

    configs = {"NOMA": LAYERED, "OMA": oma_config}
    configs |= {
        f"{name} with idling": config.replace(allow_idle=True) for name, config in configs.items()
    }
    best = {name: (gfnoma_env.optimum(config).actions, config) for name, config in configs.items()}
    best["OMA in pairs"] = (find_best_pairing(oma_config), oma_config)
    kbps = {}
    for name, (actions, config) in best.items():
        report = _evaluate_joint_action(actions, config)
        kbps[name] = panel.summary[f"best {name} (kbit/s)"] = report.throughput_bps.mean / 1e3
        panel.summary[f"best {name}: devices served"] = report.packets_per_slot.mean
    for name, line_style in {"NOMA": ":", "OMA": "-.", "OMA in pairs": "--"}.items():
        series.append(make_reference_line(f"best {name}", kbps[name], series[0], "0.3", line_style))
    for name in ("OMA", "OMA in pairs"):
        panel.summary[f"best NOMA over best {name} (%)"] = compute_gain_percent(
            kbps["NOMA"], kbps[name]
        )
    return panel


def _evaluate_joint_action(actions: np.ndarray, config: Config) -> gfnoma_env.Report:
    return gfnoma_env.evaluate(
        lambda observations: np.tile(actions, (len(observations), 1)), config, with_optimum=False
    )


def find_best_pairing(config: Config) -> np.ndarray:
    """Return the best joint action with exactly two devices per sub-channel (constraint 10d)."""
    subsets = Subsets(config)
    evaluator = MonteCarloEvaluator(config, _PAIRING_SAMPLE_COUNT, (0,), None)
    subset, levels = subsets.enumerate_groups()
    is_pair = subsets.members[subset].sum(1) == 2
    subset, levels = subset[is_pair], levels[is_pair]
    actions = evaluator.make_group_actions(levels, np.zeros(len(levels)))
    means = evaluator.compute_values(actions).mean(1)
    values = np.full((1, subsets.num_subsets), -np.inf)
    np.maximum.at(values[0], subset, means)
    return subsets.make_joint_action(
        {
            subchannel: levels[np.where(subset == pair, means, -np.inf).argmax()]
            for subchannel, pair in subsets.find_best_partition(values).items()
        }
    )
