"""Selection of the best candidate by successive elimination on common random numbers."""

import math
from collections.abc import Callable

import numpy as np

import gfnoma_env
from gfnoma_baselines.learner import derive_seed
from gfnoma_baselines.open_loop.objective import Objective, get_objective, make_scoring_config
from gfnoma_baselines.open_loop.policy import OpenLoopRule, read_rings
from gfnoma_env import Config

ROUND_AGENT_SLOTS = 1 << 24
"""The maximum agent-slots of one round, divided equally among the remaining candidates."""

_MAX_BATCH_AGENTS = 1 << 15
# The last two candidates get the larger of these, which resolves differences of about 0.1%.
_FINAL_SLOTS, _FINAL_AGENT_SLOTS = 1 << 13, 1 << 20
# Earlier rounds reject clearly worse candidates: four times as many get about a third of the slots.
_SAMPLE_DECAY_EXPONENT = 0.75


def sum_rule_terms(
    config: Config,
    rules: OpenLoopRule,
    objective: Objective,
    seed: int,
    num_threads: int | None,
    sample_divisor: int,
) -> np.ndarray:
    """Run one round on random sub-channels, and return the totals `[candidates, 2, ratios]`."""
    config = make_scoring_config(config).replace(observation="local")
    rule_count, ring_count = rules.level.shape
    final_slots = max(_FINAL_SLOTS, _FINAL_AGENT_SLOTS // config.num_agents)
    max_slots = int(final_slots * (2 / rule_count) ** _SAMPLE_DECAY_EXPONENT)
    slots = min(ROUND_AGENT_SLOTS // (rule_count * config.num_agents), max_slots)
    episodes = max(slots // sample_divisor // config.max_cycles, 2)
    rules_per_batch = max(_MAX_BATCH_AGENTS // (episodes * config.num_agents), 1)
    totals, env = [], None
    for start in range(0, rule_count, rules_per_batch):
        batch = rules.select_candidates(slice(start, start + rules_per_batch))
        cell_ids = np.tile(np.arange(episodes), len(batch.level))
        if env is None or env.num_cells != len(cell_ids):
            env = gfnoma_env.batch_env(
                config, len(cell_ids), num_threads=num_threads, copy=False, cell_ids=cell_ids
            )
        observations, rng, terms = env.reset(seed), np.random.default_rng(seed), np.zeros(())
        for slot in range(config.max_cycles):
            if not (slot and config.positions_last):
                ring = read_rings(config, observations[:episodes], ring_count)
            step = env.step(batch.sample_actions(config, ring, rng).reshape(len(cell_ids), -1))
            observations, terms = step.observations, terms + objective.compute_terms(config, step)
        totals.append(terms.reshape(-1, episodes, *terms.shape[1:]).sum(1))
    return np.concatenate(totals)


def select_best_index(
    candidate_count: int, score_candidates: Callable[[np.ndarray, int], np.ndarray], seed: int
) -> int:
    """Return the best candidate's index. Each round keeps the best quarter; ties go to the first.

    `score_candidates` maps candidate indices and the round's seed to their scores.
    """
    remaining = np.arange(candidate_count)
    while len(remaining) > 1:
        scores = score_candidates(remaining, derive_seed(seed, f"round of {len(remaining)}"))
        ranking = np.argsort(-scores, kind="stable")
        remaining = np.sort(remaining[ranking[: math.ceil(len(remaining) / 4)]])
    return int(remaining[0])


def select_best_rule_index(
    config: Config,
    rules: OpenLoopRule,
    objective_name: str | None,
    seed: int,
    num_threads: int | None = None,
    sample_divisor: int = 1,
) -> int:
    """Return the index of the best rule on random sub-channels, by its totals over all rounds.

    Each round simulates 1 / `sample_divisor` of its usual slots.
    """
    objective = get_objective(config, objective_name)
    ratio_count = config.num_layers if objective.combine_layers else 1
    totals = np.zeros((len(rules.level), 2, ratio_count))

    def score_candidates(indices: np.ndarray, round_seed: int) -> np.ndarray:
        candidates = rules.select_candidates(indices)
        totals[indices] += sum_rule_terms(
            config, candidates, objective, round_seed, num_threads, sample_divisor
        )
        return objective.compute_score(totals[indices])

    return select_best_index(len(rules.level), score_candidates, seed)
