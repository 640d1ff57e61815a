"""Independent DQN: Algorithm 1 of Fayaz et al."""

from torch import Tensor

from gfnoma_baselines.deep.losses import compute_greedy_value
from gfnoma_baselines.deep.off_policy.dqn_learner import DQNLearner


class DQN(DQNLearner):
    """Q-learning with the TD target r + γ·max_a Q̄(s′, a) (eq. 22)."""

    is_double = False

    @staticmethod
    def compute_bootstrap_values(online_q_values: Tensor, target_q_values: Tensor) -> Tensor:
        return compute_greedy_value(target_q_values)
