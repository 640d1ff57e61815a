"""VDN. Sunehag et al., "Value-Decomposition Networks For Cooperative Multi-Agent Learning"."""

from torch import Tensor, nn

from gfnoma_baselines.deep.off_policy import presets
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.off_policy.team_learner import TeamLearner
from gfnoma_env import Config


class SumMixer(nn.Module):
    """Returns the sum of the agents' Q-values."""

    def forward(self, q_values: Tensor, states: Tensor) -> Tensor:
        return q_values.sum(1)


class VDN(TeamLearner):
    """Double DQN on the sum of the agents' Q-values."""

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> ValueSettings:
        return presets.build_value_settings(config, has_team_loss=True)

    def build_mixer(self, state_width: int, num_seeds: int) -> nn.Module:
        return SumMixer()
