"""Deliberate bugs, and the tests that must detect each of them."""

from typing import NamedTuple

PHYSICS_TESTS = tuple(
    f"tests/env/simulator/test_{name}.py" for name in ("edge_cases", "reference", "deep_fades")
)
LEARNING_TESTS = tuple(
    f"tests/baselines/deep/test_{name}.py" for name in ("components", "learning")
)
STAGES, DEEP = "gfnoma_env/simulator/stages/", "baselines/gfnoma_baselines/deep/"
SCHEMA, SIMULATOR = "gfnoma_env/config/schema.py", "gfnoma_env/simulator/"


class Mutation(NamedTuple):
    path: str
    original: str
    mutated: str

    @property
    def tests(self):
        return LEARNING_TESTS if self.path.startswith(DEEP) else PHYSICS_TESTS


_ROWS = {
    "weakest first": (STAGES + "sic_order.py", "] < received_w[sender]", "] > received_w[sender]"),
    "tie order": (STAGES + "sic_order.py", "later_w > power_w", "later_w >= power_w"),
    "dB sign": (SCHEMA, "(self.path_gain_1m_db / 10)", "(-self.path_gain_1m_db / 10)"),
    "dBm as dBW": (SCHEMA, "(power_dbm - 30) / 10", "power_dbm / 10"),
    "limit on one sender": (
        STAGES + "receiver.py",
        "total_power_w[band] +=",
        "total_power_w[band] =",
    ),
    "no tolerance": (SIMULATOR + "parameters.py", "math.inf) * (1 + TOLERANCE)", "math.inf)"),
    "SIC continues": (STAGES + "receiver.py", "rank if rate[i] <", "rank + 1 if rate[i] <"),
    "OMA noise": (STAGES + "receiver.py", "(user_count if is_oma else ONE)", "ONE"),
    "uniform by radius": (
        STAGES + "placement.py",
        "square[i] * square_r",
        "square[i] ** 2 * square_r",
    ),
    "late expiry": (STAGES + "queues.py", ">= max_age_slots", "> max_age_slots"),
    "half the energy": (
        STAGES + "battery.py",
        "cost_j[i] * transmits",
        "0.5 * cost_j[i] * transmits",
    ),
    "gated threshold": (STAGES + "reward.py", "[cell] = sum_mbps", "[cell] = sum_mbps * passes"),
    "cooperative jammer": (STAGES + "reward.py", "= -team_value", "= team_value"),
    "no deep fades": (SIMULATOR + "jit/rng.py", "resolve_tail and tail_count", "tail_count < 0"),
    "no conjugate": (STAGES + "combiner.py", "-pivot.imag * scale", "pivot.imag * scale"),
    "no pilot collisions": (STAGES + "antennas.py", "if count > 1", "if count > 2"),
    "DDQN argmax": (DEEP + "losses.py", "argmax(online_q_values)", "argmax(target_q_values)"),
    "DQN mean": (DEEP + "losses.py", "target_q_values.amax(-1)", "target_q_values.mean(-1)"),
    "no bootstrap": (DEEP + "off_policy/learner.py", "alpha=self.settings.gamma", "alpha=0"),
    "truncation as terminal": (
        DEEP + "on_policy/learner.py",
        "alpha=settings.gamma",
        "alpha=settings.gamma * (not truncated[index])",
    ),
    "GAE across episodes": (DEEP + "losses.py", "if not truncated[step]:", "if True:"),
    "no clipping": (DEEP + "losses.py", "torch.minimum(", "torch.maximum("),
    "non-monotonic mixer": (DEEP + "algorithms/qmix.py", "weight_1.abs()", "weight_1"),
}
MUTATIONS = {name: Mutation(*row) for name, row in _ROWS.items()}
