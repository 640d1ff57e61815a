"""Independent Q-learning (Tan, "Multi-Agent Reinforcement Learning: Independent vs. Cooperative
Agents"): V(s) = maxₐ Q(s, a), with the other agents treated as part of the environment.
"""

from gfnoma_baselines.tabular.frameworks.base import BestResponseFramework
from gfnoma_baselines.tabular.kernels import IntArray
from gfnoma_baselines.tabular.tables import RowLayout, Tables


class IndependentQ(BestResponseFramework):
    name = "independent_q"
    # An action's mean reward is non-stationary while the other agents learn.
    reward_forgetting = 8.0
    size_advice = "coarser observations, or a deep learner such as ddqn"

    def compute_layout(self) -> RowLayout:
        return RowLayout(1, num_columns=max(self.game.sizes), num_actions=max(self.game.sizes))

    def record_actions(self, tables: Tables, rows: IntArray, actions: IntArray) -> IntArray:
        return actions
