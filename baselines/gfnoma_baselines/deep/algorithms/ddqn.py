"""Independent double DQN: Algorithm 2 of Fayaz et al."""

from torch import Tensor

from gfnoma_baselines.deep.losses import compute_double_q_value
from gfnoma_baselines.deep.off_policy.dqn_learner import DQNLearner


class DDQN(DQNLearner):
    """Q-learning with the TD target r + γ·Q̄(s′, argmax_a Q(s′, a)) (eq. 25)."""

    @staticmethod
    def compute_bootstrap_values(online_q_values: Tensor, target_q_values: Tensor) -> Tensor:
        return compute_double_q_value(online_q_values, target_q_values)
