"""A BenchMARL task for each scenario, over the batched TorchRL environment."""

import random
from collections.abc import Callable
from typing import Any

from benchmarl.environments import TaskClass
from torchrl.data import Composite
from torchrl.envs import EnvBase

from gfnoma_env import validation
from gfnoma_env.adapters.torchrl import TorchRLEnv
from gfnoma_env.adapters.view import View
from gfnoma_env.config.schema import Config


class BenchMARLTask(TaskClass):
    """The `task` of a BenchMARL `Experiment` or `Benchmark`. Each role is a group.

    Args:
        scenario: A scenario's name, or a `Config`, which is logged as the task `custom`.
        return_state: Whether centralised critics read `state()` or the group's observations.
        **options: `learners`, `others`, `num_threads` and fields of `Config`, as for `View`.
    """

    def __init__(
        self, scenario: str | Config = "layered", *, return_state: bool = True, **options: Any
    ) -> None:
        View(scenario, 1, **options)  # Validate the options before an experiment starts.
        options |= {
            "scenario": scenario,
            "return_state": validation.validate_bool("return_state", return_state),
        }
        super().__init__(scenario if isinstance(scenario, str) else "custom", options)

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any
    ) -> Callable[[], EnvBase]:
        """Return a factory of `num_envs` cells, with a different seed at each call.

        BenchMARL passes one seed for training and for evaluation. It also seeds Python's `random`
        with it, so a draw from there separates the two and keeps the experiment reproducible.
        """
        options = {"render_mode": "rgb_array"} | self.config

        def build_env() -> EnvBase:
            env_seed = None if seed is None else seed << 64 | random.getrandbits(64)
            return TorchRLEnv(num_cells=num_envs, seed=env_seed, device=device, **options)

        return build_env

    @staticmethod
    def env_name() -> str:
        return "gfnoma"

    def supports_continuous_actions(self) -> bool:
        return False

    def supports_discrete_actions(self) -> bool:
        return True

    def has_render(self, env: EnvBase) -> bool:
        return env.view.render_mode == "rgb_array"

    def max_steps(self, env: EnvBase) -> int:
        return env.config.max_cycles

    def group_map(self, env: EnvBase) -> dict[str, list[str]]:
        return env.group_map

    def observation_spec(self, env: EnvBase) -> Composite:
        return _select_observation_spec(env, "observation")

    def info_spec(self, env: EnvBase) -> Composite:
        return _select_observation_spec(env, "info")

    def state_spec(self, env: EnvBase) -> Composite | None:
        if not env.return_state:
            return None
        return Composite(state=env.full_observation_spec_unbatched["state"])

    def action_spec(self, env: EnvBase) -> Composite:
        return env.full_action_spec_unbatched

    def action_mask_spec(self, env: EnvBase) -> None:
        return None


def _select_observation_spec(env: EnvBase, key: str) -> Composite:
    """Return the unbatched spec that has only `key` in each group."""
    specs = {group: env.full_observation_spec_unbatched[group] for group in env.group_map}
    return Composite(
        {group: Composite({key: spec[key]}, shape=spec.shape) for group, spec in specs.items()}
    )
