"""Conversion of Gymnasium's discrete spaces to dictionary keys and from action indices.

The returned functions are not closures, so that a `Result` can be pickled.
"""

import math
import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from gfnoma_env import InputError

KeyFunction = Callable[[Any], Hashable]
ActionDecoder = Callable[[int], Any]


def make_mask_error(agent: str) -> InputError:
    """Return the error for an environment that masks the actions of `agent`."""
    return InputError(f"{agent!r} has an action_mask, but every action must be legal.")


def make_key_function(space: spaces.Space, agent: str) -> tuple[KeyFunction, int]:
    """Return a function from the observations of `space` to keys, and the number of keys."""
    if isinstance(space, spaces.Discrete):
        return int, int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return _encode_array, math.prod(space.nvec.ravel().tolist())
    if isinstance(space, spaces.MultiBinary):
        return _encode_array, 2 ** math.prod(space.shape)
    if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind in "biu":
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return _encode_array, math.prod(high - low + 1 for low, high in bounds)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        subspaces = dict(
            space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        )
        if "action_mask" in subspaces:
            raise make_mask_error(agent)
        keys = {name: make_key_function(subspace, agent) for name, subspace in subspaces.items()}
        return partial(_encode_composite, keys), math.prod(count for _, count in keys.values())
    raise InputError(
        f"The observation space of {agent!r} is {space}, but must be discrete. Pass "
        "discretise=, a function from an observation to a hashable state."
    )


def make_action_decoder(space: spaces.Space, agent: str) -> tuple[ActionDecoder, int]:
    """Return a function from an index to an action of `space`, and the number of actions."""
    if isinstance(space, spaces.Discrete):
        return partial(operator.add, int(space.start)), int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return partial(_decode_multi_discrete, space), math.prod(space.nvec.ravel().tolist())
    raise InputError(
        f"The action space of {agent!r} is {space}, but must be Discrete or MultiDiscrete."
    )


def _encode_array(observation: Any) -> bytes:
    return np.asarray(observation, np.int64).tobytes()


def _encode_composite(keys: Mapping[Any, tuple[KeyFunction, int]], observation: Any) -> Hashable:
    return tuple(encode(observation[name]) for name, (encode, _) in keys.items())


def _decode_multi_discrete(space: spaces.MultiDiscrete, index: int) -> np.ndarray:
    offsets = np.array(np.unravel_index(index, space.nvec.ravel()), space.dtype)
    return space.start + offsets.reshape(space.shape)
