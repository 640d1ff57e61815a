"""The hyperparameters of the deep Q-learners."""

# `declare_setting` returns a `dataclasses.field`, which is a valid default.

from dataclasses import dataclass

from gfnoma_baselines.deep.settings import DeepSettings, declare_target_period, make_condition
from gfnoma_baselines.open_loop.objective import validate_objective
from gfnoma_env.config.fields import declare_setting
from gfnoma_env.validation import (
    Choice,
    FloatRange,
    IntRange,
    Nullable,
    make_value_error,
    validate_bool,
)

_WITHOUT_POOL = make_condition(lambda settings: not settings.learn_pool, "learn_pool is False")


@dataclass(frozen=True, kw_only=True)
class ValueSettings(DeepSettings):
    """Hyperparameters of `dqn`, `ddqn`, `vdn` and `qmix`."""

    architecture_fields = (
        *DeepSettings.architecture_fields,
        "dueling",
        "learn_pool",
        "recurrent",
        "head",
    )

    batch_size: int = declare_setting(
        256, IntRange(1, 1 << 16), "Transitions per agent in an update. Each step has one update."
    )
    replay_size: int = declare_setting(
        2048, IntRange(1, 1 << 30), "The capacity of each agent's replay buffer, in transitions."
    )
    target_period: int = declare_target_period(100)
    initial_epsilon: float = declare_setting(
        1.0, FloatRange(0, 1), "The initial probability ε of a uniformly random action."
    )
    final_epsilon: float = declare_setting(0.01, FloatRange(0, 1), "ε after its linear decay.")
    exploration_share: float = declare_setting(
        0.8,
        FloatRange(1e-6, 1),
        "The fraction of the training steps over which ε decays.",
        ignored_if=make_condition(
            lambda s: s.initial_epsilon == s.final_epsilon, "initial_epsilon equals final_epsilon"
        ),
    )
    temperature: float = declare_setting(
        0.0, FloatRange(0, 1e6), "The initial τ of Boltzmann exploration, ∝ exp(Q/τ). 0 is greedy."
    )
    final_temperature_share: float = declare_setting(
        1.0,
        FloatRange(1e-9, 1),
        "The fraction of `temperature` that its geometric decay ends at.",
        ignored_if=make_condition(lambda s: not s.temperature, "temperature is 0"),
    )
    reward_deviation: float | None = declare_setting(
        None,
        Nullable(FloatRange(1e-6, 1e6)),
        "Scale rewards to this standard deviation under a random policy, so that the learning "
        "rate and temperature do not depend on the reward's unit. None disables scaling.",
    )
    head: str = declare_setting(
        "linear",
        Choice(("linear", "soft", "equivariant")),
        "One output per action; or Q = V + τ·log(π/π₀), where the policy π is factorised and is "
        "always sampled; or that with a π that is equivariant to permutations of the resources.",
    )
    count_baseline: bool = declare_setting(
        False,
        validate_bool,
        "Subtract a `CountBaseline` from the reward. Requires `head='equivariant'`.",
    )
    transmit_prior: float = declare_setting(
        0.5,
        FloatRange(1e-6, 1 - 1e-6),
        "The probability that π₀ transmits, if `allow_idle` is set. π is initially π₀.",
        ignored_if=make_condition(lambda settings: settings.head == "linear", "head is 'linear'"),
    )
    dueling: bool = declare_setting(
        False,
        validate_bool,
        "Use a dueling head.",
        ignored_if=make_condition(lambda s: s.head != "linear", "head is not 'linear'"),
    )
    recurrent: bool = declare_setting(False, validate_bool, "Add a GRU after the hidden layers.")
    sequence_steps: int = declare_setting(
        8,
        IntRange(1, 1024),
        "With `recurrent`, the consecutive transitions that gradients propagate through.",
        ignored_if=make_condition(lambda settings: not settings.recurrent, "recurrent is False"),
    )
    hysteresis: float = declare_setting(
        1.0, FloatRange(0, 1), "The weight of negative TD errors. 1 is standard Q-learning."
    )
    greedy: bool = declare_setting(
        True,
        validate_bool,
        "The trained policy maximises Q. If False, it samples at the final temperature and ε.",
        ignored_if=make_condition(
            lambda s: s.learn_pool or s.head != "linear",
            "learn_pool is True or head is not 'linear'",
        ),
    )
    learn_pool: bool = declare_setting(
        False,
        validate_bool,
        "Learn one level per layer (`dqn` and `ddqn`). `power_pool.design_settings` sets it.",
    )
    learn_subchannels: bool = declare_setting(
        False,
        validate_bool,
        "With `learn_pool`, each device learns a fixed sub-channel instead of using random ones.",
        ignored_if=_WITHOUT_POOL,
    )
    objective: str | None = declare_setting(
        None,
        validate_objective,
        "With `learn_pool`, the objective of the pool. None is the team reward.",
        ignored_if=_WITHOUT_POOL,
    )
    num_pools: int = declare_setting(
        32,
        IntRange(2, 1 << 16),
        "With `learn_pool`, the pools that each step runs on common random numbers.",
        ignored_if=_WITHOUT_POOL,
    )

    @property
    def is_greedy(self) -> bool:
        """Whether the trained policy maximises Q instead of sampling."""
        return self.greedy and self.head == "linear"

    @property
    def replay_capacity(self) -> int:
        """`replay_size`, raised with `recurrent` to one sequence of every cell."""
        return max(self.replay_size, self.recurrent * self.sequence_steps * self.num_cells)

    def __post_init__(self) -> None:
        super().__post_init__()
        name = "num_pools" if self.learn_pool else "num_cells"
        if self.replay_size < (minimum := vars(self)[name]):
            raise make_value_error("replay_size", self.replay_size, f"at least {name}, {minimum}")
        if self.head != "linear" and not self.temperature:
            raise make_value_error("temperature", 0, f"positive with head={self.head!r}")
        if self.count_baseline and self.head != "equivariant":
            raise make_value_error("count_baseline", True, "False unless head is 'equivariant'")
        if not self.learn_pool:
            return
        requirements = {
            "network": (self.network is not None, "None"),
            "num_cells": (self.num_cells % self.num_pools, f"a multiple of {self.num_pools}"),
            "gamma": (self.gamma < 0.5, "at least 0.5"),
            "share_parameters": (self.share_parameters, "False"),
            "head": (self.head != "linear", "'linear'"),
            "recurrent": (self.recurrent, "False"),
        }
        for name, (is_violated, expected) in requirements.items():
            if is_violated:
                expected += " with learn_pool=True (see power_pool.design_settings)"
                raise make_value_error(name, vars(self)[name], expected)
