"""Joint-action learning (Claus and Boutilier, "The Dynamics of Reinforcement Learning in
Cooperative Multiagent Systems"): V(s) = maxₐ Σ_b f(b|s)·Q(s, a, b), where f is the empirical
frequency of the other agents' joint action b.
"""

import math

import numpy as np

from gfnoma_baselines.tabular.frameworks.base import BestResponseFramework
from gfnoma_baselines.tabular.frameworks.best_response import count_contexts
from gfnoma_baselines.tabular.game import compute_strides
from gfnoma_baselines.tabular.kernels import IntArray
from gfnoma_baselines.tabular.tables import RowLayout, Tables


class JointActionQ(BestResponseFramework):
    name = "joint_action_q"

    def compute_layout(self) -> RowLayout:
        sizes = self.game.sizes
        num_contexts = math.prod(sizes) // min(sizes)
        return RowLayout(1, max(sizes) * num_contexts, max(sizes), num_contexts)

    def build_indices(self) -> None:
        super().build_indices()
        sizes = self.game.sizes
        # Column i holds the strides of the joint action of all agents except i.
        self._strides = np.column_stack(
            [
                np.insert(compute_strides(sizes[:i] + sizes[i + 1 :]), i, 0)
                for i in range(len(sizes))
            ]
        )

    def record_actions(self, tables: Tables, rows: IntArray, actions: IntArray) -> IntArray:
        contexts = np.dot(actions, self._strides)
        count_contexts(tables.frequencies, rows, contexts, 1.0)
        return actions * self.layout.num_contexts + contexts
