"""The behaviour of the agents that do not learn: the `others` argument of the adapters."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from gfnoma_env import validation
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError
from gfnoma_env.spaces.actions import flatten_actions

Policy = Callable[[np.ndarray], Any]
Others = Policy | np.ndarray | list[int] | tuple[int, ...] | None

_DRAWS_PER_SLOT = 1 << 40
_SPAWN_KEY = (int.from_bytes(b"others"),)  # Separates these draws from `default_rng(seed)`.


class OtherAgents:
    """A private, seedable instance of `others`."""

    def __init__(self, config: Config, others: Others) -> None:
        self._config, self._is_seeded = config, False
        self._generators: list[np.random.Generator] = []
        self._policy: Policy
        if callable(others):
            self._policy, self._generators = _copy_if_stateful(others)
        elif others is None:
            self._policy = _UniformPolicy(config.num_actions)
        else:
            self._policy = _FixedPolicy(config, others)

    def reset(self, seed: int | None) -> None:
        """Start an episode. With `seed=None`, the random stream continues."""
        if seed is not None or not self._is_seeded:
            self._seed_policy(np.random.SeedSequence(seed, spawn_key=_SPAWN_KEY))
            self._is_seeded = True
        if reset_policy := _get_method(self._policy, "reset"):
            reset_policy()

    def _seed_policy(self, seed_sequence: np.random.SeedSequence) -> None:
        if set_seed := _get_method(self._policy, "seed"):
            set_seed(int(seed_sequence.generate_state(1)[0]))
            return
        for generator in self._generators:
            bit_generator = generator.bit_generator
            bit_generator.state = type(bit_generator)(seed_sequence.spawn(1)[0]).state

    def select_actions(self, observations: np.ndarray) -> np.ndarray:
        """Return a new int64 array of all agents' actions, `[cells, agents]`."""
        actions, shape = self._policy(observations), observations.shape[:2]
        try:
            return flatten_actions(actions, self._config, shape).reshape(shape).copy()
        except InputError as error:
            raise InputError(f"The `others` policy returned invalid actions: {error}") from None


class _UniformPolicy:
    def __init__(self, num_actions: int) -> None:
        self._num_actions = num_actions

    def seed(self, seed: int) -> None:
        self._bit_generator = np.random.PCG64(seed)
        self._rng = np.random.Generator(self._bit_generator)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        uniforms = self._rng.random(observations.shape[:2])
        # Each slot has a fixed offset in the stream, so a cell's draws do not depend on num_cells.
        self._bit_generator.advance(_DRAWS_PER_SLOT - uniforms.size)
        return (uniforms * self._num_actions).astype(np.int64)


class _FixedPolicy:
    def __init__(self, config: Config, actions: Others) -> None:
        if validation.to_array("others", actions).shape != (config.num_agents,):
            allowed = f"a policy, None, or one action for each of the {config.num_agents} agents"
            raise validation.make_value_error("others", actions, allowed)
        validate_action = validation.IntRange(0, config.num_actions - 1)
        validate_actions = validation.SequenceOf(validate_action, config.num_agents)
        self._actions = np.array([validate_actions("others", actions)])

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return self._actions.repeat(len(observations), 0)


def _get_method(policy: Policy, name: str) -> Callable[..., object] | None:
    method = getattr(policy, name, None)
    return method if callable(method) else None


def _copy_if_stateful(policy: Policy) -> tuple[Policy, list[np.random.Generator]]:
    """Return a deep copy of a stateful policy, and the NumPy generators inside the copy.

    A policy with no `reset`, `seed` or generator is returned as it is, so that updates to its
    weights reach the environment.
    """
    is_stateful = _get_method(policy, "reset") or _get_method(policy, "seed")
    copied_objects: dict[int, object] = {}
    try:
        clone = copy.deepcopy(policy, copied_objects)
    except Exception as error:
        if not is_stateful:
            return policy, []
        message = f"others has reset() or seed(), so it must support copy.deepcopy: {error}"
        raise InputError(message) from error
    generators = [item for item in copied_objects.values() if isinstance(item, np.random.Generator)]
    return (clone if is_stateful or generators else policy), generators
