"""PPO on the highest advantages among cells with common random numbers.

With common random numbers, differences in reward are due to the actions alone. The top advantages
rate an action by its return when the other agents act well, which escapes the local optimum where
all devices use the same power. Common random numbers are available only in simulation.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gfnoma_baselines.deep.on_policy import presets
from gfnoma_baselines.deep.on_policy.learner import PPOLearner
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_env import Config
from gfnoma_env.config.fields import declare_setting
from gfnoma_env.validation import FloatRange, IntRange, make_value_error


@dataclass(frozen=True, kw_only=True)
class OptimisticSettings(PPOSettings):
    """Hyperparameters of `optimistic_ppo`."""

    group_size: int = declare_setting(
        32, IntRange(2, 1 << 20), "Cells with common random numbers. It must divide `num_cells`."
    )
    top_share: float = declare_setting(
        0.1, FloatRange(1e-4, 1), "The fraction of the advantages, from the highest, that is used."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_cells % self.group_size:
            allowed = f"a divisor of num_cells, {self.num_cells}"
            raise make_value_error("group_size", self.group_size, allowed)


def select_top_advantages(advantages: Tensor, group_size: int, top_share: float) -> Tensor:
    """Centre advantages within each group, and return their excess over a quantile, or 0.

    Args:
        advantages: `[steps, agents, cells]`.
        group_size: The number of consecutive cells in a group.
        top_share: The quantile is 1 − `top_share`, over the cells of each step and agent.
    """
    groups = advantages.unflatten(-1, (-1, group_size))
    centred = (groups - groups.mean(-1, keepdim=True)).flatten(-2)
    rank = min(int((1 - top_share) * centred.shape[-1]), centred.shape[-1] - 2)
    if centred.is_cpu:  # `np.partition` is faster than `kthvalue`.
        threshold = torch.from_numpy(np.partition(centred.numpy(), rank)[..., rank, None])
    else:
        threshold = centred.kthvalue(rank + 1, keepdim=True).values
    return (centred - threshold).relu()


class OptimisticPPO(PPOLearner[OptimisticSettings]):
    """Independent PPO on the top advantages."""

    def __init__(self, config: Config, settings: OptimisticSettings, seed: int) -> None:
        super().__init__(config, settings, seed, settings.group_size)

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> OptimisticSettings:
        base = presets.build_ppo_settings(config)
        group_size = min(32, max(2, base.num_cells))
        num_cells = max(base.num_cells // group_size, 1) * group_size
        base = dataclasses.replace(base, num_cells=num_cells)
        return OptimisticSettings(**dataclasses.asdict(base), group_size=group_size)

    @classmethod
    def get_privileges(cls, settings: OptimisticSettings) -> tuple[str, ...]:
        return ("shared draws", *super().get_privileges(settings))

    def transform_advantages(self, advantages: Tensor) -> Tensor:
        return select_top_advantages(advantages, self.settings.group_size, self.settings.top_share)
