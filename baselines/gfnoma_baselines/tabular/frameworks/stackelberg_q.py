"""Stackelberg-Q (Cheng, Zhu, Xin and Chen, "A Multi-Agent Reinforcement Learning Algorithm Based
on Stackelberg Game"): V(s) is each player's payoff at the leader's best commitment in Q(s).
"""

from collections.abc import Sequence

from gfnoma_baselines.tabular.frameworks.base import StageGameFramework
from gfnoma_baselines.tabular.game import Teams, get_agent_index
from gfnoma_baselines.tabular.kernels import FloatArray
from gfnoma_baselines.tabular.solvers import (
    compute_expected_payoffs,
    mixed_commitment,
    pure_commitment,
)
from gfnoma_env import InputError


class StackelbergQ(StageGameFramework):
    name = "stackelberg_q"
    options = ("foes", "leader", "commitment")

    def select_teams(self, agents: Sequence[str], teams: Teams) -> Teams:
        """Return the teams with the leader's first."""
        teams = super().select_teams(agents, teams)
        if len(teams) < 2:
            raise InputError("stackelberg_q requires a leader and a follower. Use independent_q.")
        if len(teams) > 2 and self.settings.commitment == "mixed":
            raise InputError(
                f"commitment='mixed' requires one follower, not {len(teams) - 1}. Group them "
                "with foes=[...], or use commitment='pure' or nash_q."
            )
        leader = (
            0 if self.settings.leader is None else get_agent_index(self.settings.leader, agents)
        )
        return sorted(teams, key=lambda team: leader not in team)

    def build_indices(self) -> None:
        self.validate_tableau_size()
        super().build_indices()

    def solve_stage_game(self, payoffs: FloatArray) -> tuple[Sequence[FloatArray], FloatArray]:
        solve = mixed_commitment if self.settings.commitment == "mixed" else pure_commitment
        strategies = solve(payoffs)
        return strategies, compute_expected_payoffs(payoffs, strategies)
