"""Independent PPO.

De Witt et al., "Is Independent Learning All You Need in the StarCraft Multi-Agent Challenge?"
"""

from gfnoma_baselines.deep.on_policy import presets
from gfnoma_baselines.deep.on_policy.learner import PPOLearner
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_env import Config


class IPPO(PPOLearner[PPOSettings]):
    """PPO in which each agent's critic reads only that agent's observation."""

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> PPOSettings:
        return presets.build_ppo_settings(config)
