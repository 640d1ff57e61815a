"""Nash-Q (Hu and Wellman, "Nash Q-Learning for General-Sum Stochastic Games"): V(s) is each
player's payoff at one equilibrium of the stage game Q(s), the same one for all. It is proven to
converge only where every stage game has a global optimum, or every one a saddle point.
"""

from collections.abc import Sequence

from gfnoma_baselines.tabular.frameworks.base import StageGameFramework
from gfnoma_baselines.tabular.kernels import FloatArray
from gfnoma_baselines.tabular.solvers import compute_expected_payoffs, nash_equilibrium


class NashQ(StageGameFramework):
    name = "nash_q"

    def build_indices(self) -> None:
        self.validate_tableau_size()
        super().build_indices()

    def solve_stage_game(self, payoffs: FloatArray) -> tuple[Sequence[FloatArray], FloatArray]:
        strategies = nash_equilibrium(payoffs)
        return strategies, compute_expected_payoffs(payoffs, strategies)
