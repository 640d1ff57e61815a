"""Figs. 6(b), 7 and 8(a): parameter sweeps of DDQN and the exact optimum."""

from collections.abc import Mapping

import numpy as np

from gfnoma_baselines.experiments.paper.common import (
    LAYERED,
    SIX_DEVICES,
    SWEEP_BUDGET,
    compute_optimum_kbps,
    scale_bandwidth,
    stack_throughputs,
)
from gfnoma_baselines.experiments.paper.panel import Panel, Plot, Series
from gfnoma_baselines.experiments.paper.runner import Experiment, ExperimentRunner
from gfnoma_env import Config

_SUBCHANNEL_COUNTS = (2, 3, 4)


def _run_sweep(
    runner: ExperimentRunner, title: str, x_label: str, lines: Mapping[str, Mapping[float, Config]]
) -> Panel:
    """Train DDQN on each config of `lines`, which maps a label suffix to the configs by x."""
    results = runner.run(
        {
            (suffix, x): Experiment("ddqn", config, budget=SWEEP_BUDGET)
            for suffix, configs in lines.items()
            for x, config in configs.items()
        }
    )
    series, percentages = [], []
    for index, (suffix, configs) in enumerate(lines.items()):
        learned_kbps = stack_throughputs([results[suffix, x] for x in configs])
        optimum_kbps = np.array([compute_optimum_kbps(config) for config in configs.values()])
        series.append(Series(f"DDQN{suffix}", list(configs), learned_kbps, f"C{index}"))
        series.append(Series(f"optimum{suffix}", list(configs), optimum_kbps, f"C{index}", ":"))
        percentages.append(100 * learned_kbps / optimum_kbps)
    panel = Panel([Plot(title, x_label, series)])
    panel.summary["DDQN (% of optimum)"] = np.concatenate(percentages, axis=1).mean(1)
    for line in series:
        panel.summary |= line.label_points("{name} at {x:g} (kbit/s)")
    return panel


def sweep_power_limit(runner: ExperimentRunner) -> Panel:
    """Build Fig. 6(b)."""
    configs = {w: LAYERED.replace(max_subchannel_power_w=w) for w in (0.5, 1.0, 1.5, 2.0, 2.5)}
    return _run_sweep(runner, "Sum-power limit", "maximum sub-channel power (W)", {"": configs})


def sweep_subchannels(runner: ExperimentRunner) -> Panel:
    """Build Fig. 7(a), with B = 10 kHz."""
    full: dict[float, Config] = {m: LAYERED.replace(num_subchannels=m) for m in _SUBCHANNEL_COUNTS}
    split = {m: scale_bandwidth(full[m], LAYERED.subchannel_bandwidth_hz / m) for m in full}
    lines = {", each B wide": full, ", each B/M wide": split}
    return _run_sweep(runner, "Sub-channel count and bandwidth", "sub-channels, M", lines)


def sweep_devices(runner: ExperimentRunner) -> Panel:
    """Build Fig. 7(b)."""
    lines: dict[str, dict[float, Config]] = {
        f", M = {m}": {n: LAYERED.replace(num_devices=n, num_subchannels=m) for n in (4, 8, 12)}
        for m in _SUBCHANNEL_COUNTS
    }
    return _run_sweep(runner, "Devices and sub-channels", "devices", lines)


def sweep_bandwidth(runner: ExperimentRunner) -> Panel:
    """Build Fig. 8(a)."""
    configs = {khz: scale_bandwidth(SIX_DEVICES, khz * 1e3) for khz in (10.0, 20.0, 30.0, 40.0)}
    return _run_sweep(runner, "Six devices", "sub-channel bandwidth (kHz)", {"": configs})
