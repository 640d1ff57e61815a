"""Multi-agent PPO.

Yu et al., "The Surprising Effectiveness of PPO in Cooperative Multi-Agent Games".
"""

from gfnoma_baselines.deep.networks.critics import CentralCritic
from gfnoma_baselines.deep.on_policy import presets
from gfnoma_baselines.deep.on_policy.learner import PPOLearner
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_env import Config


class MAPPO(PPOLearner[PPOSettings]):
    """PPO with decentralised actors and a critic that also reads the global state."""

    uses_global_state = True
    critic_class = CentralCritic

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> PPOSettings:
        return presets.build_ppo_settings(config)

    @classmethod
    def get_privileges(cls, settings: PPOSettings) -> tuple[str, ...]:
        return ("global state", *super().get_privileges(settings))
