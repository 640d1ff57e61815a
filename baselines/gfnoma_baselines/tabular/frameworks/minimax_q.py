"""Minimax-Q (Littman, "Markov Games as a Framework for Multi-Agent Reinforcement Learning"):
V(s) = max over mixed strategies π of min over the opponent's o of Σₐ π(a)·Q(s, a, o).
"""

from collections.abc import Sequence

from gfnoma_baselines.tabular.frameworks.base import StageGameFramework
from gfnoma_baselines.tabular.game import Teams, is_zero_sum
from gfnoma_baselines.tabular.kernels import FloatArray
from gfnoma_baselines.tabular.solvers import compute_expected_payoffs, maximin
from gfnoma_env import InputError


class MinimaxQ(StageGameFramework):
    name = "minimax_q"
    validates_rewards = True

    def select_teams(self, agents: Sequence[str], teams: Teams) -> Teams:
        teams = super().select_teams(agents, teams)
        if len(teams) != 2:
            raise InputError(
                f"minimax_q requires a zero-sum game of two players or teams, not {len(teams)}. "
                "List one team in foes=[...], or use friend_or_foe_q, nash_q or independent_q."
            )
        return teams

    def validate_step_rewards(self, rewards: FloatArray) -> None:
        # Each member may receive the entire team reward (mean) or a part of it (sum).
        team_rewards = self.game.to_player_rewards(rewards)
        if not (is_zero_sum(team_rewards) or is_zero_sum(rewards)):
            first, second = team_rewards[abs(team_rewards.sum(axis=1)).argmax()]
            raise InputError(
                f"minimax_q requires a zero-sum game, but the team rewards of one step are "
                f"{first:g} and {second:g}. Use nash_q, or friend_or_foe_q."
            )

    def solve_stage_game(self, payoffs: FloatArray) -> tuple[Sequence[FloatArray], FloatArray]:
        strategies = maximin(payoffs[0])
        return strategies, compute_expected_payoffs(payoffs, strategies)
