"""Rollouts of complete episodes, for batched policies and for PettingZoo dict policies."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gfnoma_env import validation
from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.batch.results import Step
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError
from gfnoma_env.evaluation.permutation import RowPermutation
from gfnoma_env.spaces.actions import parse_action_dict

Policy = Callable[[Any], Any]

_MAX_BATCH_AGENTS = 1 << 16
# The observations of a batch grow with agents × sub-channels.
_MAX_BATCH_LINKS = 1 << 24
_DICT_POLICY_HINT = "A policy that takes and returns PettingZoo dicts requires batched=False."


def get_default_episode_count(config: Config) -> int:
    """Return 1,024, or as few as 16 if that many episodes exceed 2²³ agent-slots."""
    return min(max((1 << 23) // (config.num_agents * config.max_cycles), 16), 1024)


def validate_policy(policy: Policy) -> None:
    """Raise `InputError` unless `policy` is callable."""
    if not callable(policy):
        allowed = "a function from observations to actions"
        raise validation.make_value_error("policy", policy, allowed)


def run_episodes(
    policy: Policy,
    config: Config,
    episodes: int,
    seed: int,
    *,
    batched: bool = True,
    decentralized: bool = False,
    num_threads: int | None = None,
    advance_progress: Callable[[int], None] = lambda slot_count: None,
) -> Iterator[tuple[slice, Step]]:
    """Run episodes in batches. Episode i is the first episode of cell i of `seed`.

    Args:
        policy: The policy. Its optional `reset()` is called before each batch of episodes.
        config: The cell.
        episodes: The number of episodes.
        seed: The seed of the cells.
        batched: Whether the policy takes arrays, as opposed to one cell's dicts.
        decentralized: Whether a batched policy acts through a `RowPermutation`.
        num_threads: The maximum number of simulator threads.
        advance_progress: Called after each policy step with the number of cells in that step.

    Yields:
        For each slot of each batch, the slice of the batch's episodes and the `Step`.
    """
    validate_policy(policy)
    max_agents = min(_MAX_BATCH_AGENTS, _MAX_BATCH_LINKS // config.num_subchannels)
    batch_size = max(max_agents // config.num_agents, 1)
    starts = list(range(0, episodes, batch_size))
    if decentralized:  # Equal batches of at least 2 cells: a permutation of 1 cell hides nothing.
        batch_count = max(min(math.ceil(episodes / batch_size), episodes // 2), 1)
        starts = [index * episodes // batch_count for index in range(batch_count)]
    for start, stop in zip(starts, [*starts[1:], episodes], strict=True):
        episode_slice = slice(start, stop)
        cell_ids = range(start, stop)
        env = BatchEnv(config, len(cell_ids), num_threads=num_threads, cell_ids=np.array(cell_ids))
        observations = env.reset(seed)
        if batched:
            _reset_policy(policy)
            rng = np.random.default_rng([seed, start])
            permutation = RowPermutation(config, len(cell_ids), rng) if decentralized else None
            for slot in range(config.max_cycles):
                if permutation:
                    observations = permutation.permute_observations(observations)
                actions = _compute_actions(policy, observations, slot)
                step = env.step(permutation.restore_actions(actions) if permutation else actions)
                observations = step.observations
                advance_progress(len(cell_ids))
                yield episode_slice, step
        else:
            # A dict policy holds the state of one cell: record each cell, then replay the batch.
            actions = [_record_actions(policy, config, seed, i, advance_progress) for i in cell_ids]
            for slot_actions in np.concatenate(actions, axis=1):
                yield episode_slice, env.step(slot_actions)


def _reset_policy(policy: Policy) -> None:
    if hasattr(policy, "reset"):
        policy.reset()


def _compute_actions(policy: Policy, observations: np.ndarray, slot: int) -> Any:
    try:
        actions = policy(observations)
    except Exception as error:
        if slot == 0:
            shape = observations.shape
            error.add_note(f"The policy received an array {shape}: [cells, agents, features].")
            error.add_note(_DICT_POLICY_HINT)
        raise
    if isinstance(actions, Mapping):
        raise InputError(
            f"The policy returned a dict, not actions [cells, agents]. {_DICT_POLICY_HINT}"
        )
    return actions


def _record_actions(
    policy: Policy, config: Config, seed: int, cell_id: int, advance_progress: Callable[[int], None]
) -> np.ndarray:
    """Return the actions `[slots, 1, agents]` of a dict policy in one cell."""
    env, agents = BatchEnv(config, cell_ids=[cell_id]), config.agents
    actions = np.empty((config.max_cycles, 1, config.num_agents), np.int32)
    observations = env.reset(seed)
    _reset_policy(policy)
    for slot_actions in actions:
        action_dict = policy(dict(zip(agents, observations[0], strict=True)))
        slot_actions[0] = parse_action_dict(action_dict, config)
        observations = env.step(slot_actions).observations
        advance_progress(1)
    return actions
