"""Friend-or-Foe Q (Littman, "Friend-or-Foe Q-learning in General-Sum Games"): a team's V(s) is
the maximin of its own Q, over the friends' joint mixed strategies against the foes' joint actions.
Without foes it is the maximum. A joint mixed strategy requires shared randomness.
"""

from collections.abc import Sequence

import numpy as np

from gfnoma_baselines.tabular.frameworks.base import StageGameFramework
from gfnoma_baselines.tabular.game import Teams, is_zero_sum
from gfnoma_baselines.tabular.kernels import FloatArray
from gfnoma_baselines.tabular.solvers import maximin
from gfnoma_baselines.tabular.solvers.payoffs import make_pure_strategy
from gfnoma_env import InputError


class FriendOrFoeQ(StageGameFramework):
    name = "friend_or_foe_q"
    validates_rewards = True

    def select_teams(self, agents: Sequence[str], teams: Teams) -> Teams:
        return teams or [range(len(agents))]

    def validate_random_rewards(self, rewards: FloatArray) -> None:
        if len(self.game.teams) == 1 and rewards.any() and is_zero_sum(rewards):
            raise InputError(
                "Without foes, friend_or_foe_q treats all agents as one team, but this game is "
                "zero-sum. List one team in foes=[...], or use minimax_q."
            )

    def solve_stage_game(self, payoffs: FloatArray) -> tuple[Sequence[FloatArray], FloatArray]:
        strategies, values = [], np.empty(len(payoffs))
        for player, size in enumerate(self.game.sizes):
            matrix = payoffs[player].swapaxes(0, player).reshape(size, -1)
            strategy = (
                make_pure_strategy(int(matrix.argmax()), size)
                if matrix.size == size
                else maximin(matrix)[0]
            )
            strategies.append(strategy)
            values[player] = (strategy @ matrix).min()
        return strategies, values
