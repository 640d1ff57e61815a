"""The configs, experiments and reference values that several panels share."""

import math
from collections.abc import Sequence

import numpy as np

import gfnoma_env
from gfnoma_baselines.experiments.paper.panel import Series
from gfnoma_baselines.experiments.paper.runner import Experiment, SeedResults
from gfnoma_env import Config

LAYERED = gfnoma_env.scenario("layered")
SIX_DEVICES = LAYERED.replace(num_devices=6)
"""The config of Fig. 8."""

SWEEP_BUDGET = 1 / 4
"""The fraction of the tuned `total_slots` for each point of a sweep."""

TUNED = {name: Experiment(name.lower(), LAYERED) for name in ("DQN", "DDQN")}
COLORS = {"DQN": "C1", "DDQN": "C0"}


def compute_optimum_kbps(config: Config) -> float:
    """Return the throughput of the exact optimum."""
    return gfnoma_env.optimum(config).throughput_bps / 1e3


def scale_bandwidth(config: Config, bandwidth_hz: float) -> Config:
    """Change the sub-channel bandwidth at constant noise density and minimum rate in bit/s.

    At constant noise power and spectral efficiency, bandwidth would only rescale the throughput.
    """
    ratio = bandwidth_hz / config.subchannel_bandwidth_hz
    assert isinstance(config.noise_dbm, float)
    return config.replace(
        subchannel_bandwidth_hz=bandwidth_hz,
        noise_dbm=config.noise_dbm + 10 * math.log10(ratio),
        min_rate_bps_hz=config.min_rate_bps_hz / ratio,
    )


def make_curve(
    name: str, results: SeedResults, color: str, line_style: str = "-", metric: str = "curve_kbps"
) -> Series:
    """Return the series of a training metric against slots."""
    return Series(name, results["slots"][0], results[metric], color, line_style)


def make_reference_line(
    name: str, value: float, x_range_of: Series, color: str = "k", line_style: str = ":"
) -> Series:
    """Return a horizontal line at `value` over the x range of another series."""
    x_range = [x_range_of.x[0], x_range_of.x[-1]]
    return Series(name, x_range, np.array([value, value]), color, line_style)


def stack_throughputs(results: Sequence[SeedResults]) -> np.ndarray:
    """Return the trained policies' evaluation throughputs in kbit/s, `[seeds, points]`."""
    return np.stack([point["kbps"] for point in results], axis=1)


def compute_gain_percent(value: np.ndarray | float, baseline: np.ndarray | float) -> np.ndarray:
    """Return the elementwise gain of `value` over `baseline`; NaN where `baseline` is 0."""
    return 100 * (np.divide(value, np.where(np.greater(baseline, 0), baseline, np.nan)) - 1)
