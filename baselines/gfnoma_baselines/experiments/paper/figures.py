"""The twelve panels by name."""

from collections.abc import Callable, Sequence

from gfnoma_baselines.experiments.paper import comparisons, learning, pools, sweeps
from gfnoma_baselines.experiments.paper.panel import Panel
from gfnoma_baselines.experiments.paper.runner import ExperimentRunner
from gfnoma_env import validation

PANELS: dict[str, Callable[[ExperimentRunner], Panel]] = {
    "5a": learning.compare_dqn_with_ddqn,
    "5b": learning.plot_loss,
    "6a": learning.compare_learning_rates,
    "6b": sweeps.sweep_power_limit,
    "7a": sweeps.sweep_subchannels,
    "7b": sweeps.sweep_devices,
    "8a": sweeps.sweep_bandwidth,
    "8b": comparisons.compare_with_fixed_power,
    "9a": lambda runner: pools.plot_learned_pools(runner, "DQN"),
    "9b": lambda runner: pools.plot_learned_pools(runner, "DDQN"),
    "10a": pools.compare_training_with_pool,
    "10b": comparisons.compare_noma_with_oma,
}


def select_panels(names: Sequence[str]) -> list[str]:
    """Resolve names such as "5a", "5(a)", "fig5a" or "5" to keys of `PANELS`; all if empty."""
    selected = []
    for name in names:
        normalized = "".join(filter(str.isalnum, name.lower())).removeprefix("figure")
        matches = [key for key in PANELS if normalized.removeprefix("fig") in (key, key[:-1])]
        if not matches:
            raise validation.make_unknown_name_error("figure", name, PANELS)
        selected += matches
    return list(dict.fromkeys(selected or PANELS))
