"""Evaluation of a deployed power pool."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import gfnoma_env
from gfnoma_baselines.learner import derive_seed
from gfnoma_baselines.open_loop.objective import get_objective
from gfnoma_baselines.open_loop.policy import ConstantPolicy, OpenLoopPolicy, OpenLoopRule
from gfnoma_baselines.power_pool.assignment import (
    Assignment,
    get_planning_objective,
    resolve_assignment,
)
from gfnoma_baselines.power_pool.pool import PoolLike, deployed_config, disable_idling, resolve_pool
from gfnoma_env import Config, Estimate, Report, validation
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED
from gfnoma_env.evaluation.rollout import Policy
from gfnoma_env.search.optimum import find_optimal_actions


@dataclass(frozen=True)
class PoolReport(Report):
    """The `Report` of a deployed pool.

    Attributes:
        subchannels: The sub-channel assignment that was evaluated: "planned" or "random".
        score: The value of the objective: bit/s, a fraction of packets, bit/J or reward per slot.
    """

    subchannels: Assignment
    score: Estimate

    def __str__(self) -> str:
        return f"{super().__str__()}\nEvery packet is sent, on {self.subchannels} sub-channels."


def evaluate_pool(
    pool: PoolLike,
    scenario: str | Config | None = None,
    *,
    objective: str | None = None,
    subchannels: Assignment | None = None,
    seed: int = EVALUATION_SEED,
    episodes: int | None = None,
    num_threads: int | None = None,
    **settings: Any,
) -> PoolReport:
    """Evaluate a pool as deployed through `power_pool_w`, with every packet sent.

    The episodes are those of `gfnoma_env.evaluate`, so `Report.gain_over` pairs the result with
    that of any other pool or policy in the cell.

    Args:
        pool: A `Pool`, its powers in watts, or the path of a `pool.json`.
        scenario: A scenario's name, or a `Config`; by default the pool's cell, or `layered`.
        objective: The objective of `score` and of planned sub-channels, as in `best_pool`; by
            default the pool's.
        subchannels: "planned" for the best fixed assignment, or "random" for a uniform sample in
            each slot. The default is "planned" if the cell has an exact optimum, except with a
            fairness objective, or without an objective if `reward` is not "throughput" or "paper".
        seed: The seed of the episodes.
        episodes: The number of episodes; by default that of `evaluate`.
        num_threads: The maximum number of simulator threads.
        **settings: Fields of `Config` to override.

    Raises:
        NoOptimumError: `subchannels` is "planned" in a cell that has no exact optimum, or with
            a fairness objective.
    """
    pool, _ = resolve_pool(pool, scenario)
    objective = pool.objective if objective is None else objective
    config = disable_idling(deployed_config(pool, scenario, **settings), settings)
    seed = validation.IntRange(0)("seed", seed)
    assignment = resolve_assignment(config, subchannels, objective)
    policy: Policy
    if assignment == "planned":
        num_threads = validation.validate_thread_count("num_threads", num_threads)
        plan = find_optimal_actions(config, get_planning_objective(objective), 0, num_threads)
        policy = ConstantPolicy(plan)
    else:
        rule = OpenLoopRule.from_levels(np.zeros(1, int))
        policy = OpenLoopPolicy(config, rule, derive_seed(seed, "sub-channels"))
    report = gfnoma_env.evaluate(
        policy,
        config.replace(observation="local"),  # A stored pool does not have its Observer.
        seed=seed,
        episodes=episodes,
        with_optimum=False,
        num_threads=num_threads,
    )
    score = get_objective(config, objective).estimate_score(report)
    return PoolReport(**vars(report), subchannels=assignment, score=score)
