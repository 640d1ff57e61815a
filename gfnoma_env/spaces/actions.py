"""The action encoding, and the validation of users' actions.

An action is `resource × num_levels + level`, where a resource is a sub-channel, or with pilots
`subchannel × num_pilots + pilot`. If `allow_idle` is set, one more action, the last, means
that the agent does not transmit.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gfnoma_env import validation
from gfnoma_env.config import scenarios
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError

SILENT = -1
"""The sub-channel of an agent that does not transmit."""


class DecodedActions(NamedTuple):
    """The fields of an array of actions. Each is an int64 array of the same shape.

    Attributes:
        subchannel: The sub-channel index, or −1 for the idle action.
        level: The index into `power_levels_w`; 0 for the idle action and under a power pool.
    """

    subchannel: np.ndarray
    level: np.ndarray


def encode_actions(
    config: str | Config, subchannel: Any, level: Any = 0, pilot: Any = 0
) -> np.ndarray:
    """Return the actions that transmit on `subchannel` at power `level`.

    Args:
        config: A scenario's name, or a `Config`.
        subchannel: Sub-channel indices, as an integer or an array. −1 selects the idle action,
            which requires `allow_idle=True`.
        level: Indices into `power_levels_w`, broadcast against `subchannel`. It must be 0 under
            a power pool, where the layer sets the power.
        pilot: Pilot indices, likewise. It must be 0 without `num_pilots`.

    Returns:
        An int64 array of the broadcast shape.
    """
    config = scenarios.scenario(config)
    lowest_subchannel = SILENT if config.allow_idle else 0
    subchannel = _to_indices("subchannel", subchannel, lowest_subchannel, config.num_subchannels)
    level = _to_indices("level", level, 0, config.num_levels)
    num_pilots = config.num_pilots or 1
    pilot = _to_indices("pilot", pilot, 0, num_pilots)
    try:
        actions = join_actions(config, subchannel * num_pilots + pilot, level)
    except ValueError:
        shapes = f"{subchannel.shape}, {level.shape} and {pilot.shape}"
        message = f"subchannel, level and pilot have shapes {shapes}, which do not broadcast."
        raise InputError(message) from None
    return np.where(subchannel == SILENT, get_idle_action(config), actions)


def decode_actions(config: str | Config, actions: Any) -> DecodedActions:
    """Return the sub-channel and power level of each action: the inverse of `encode_actions`.

    Args:
        config: A scenario's name, or a `Config`.
        actions: An integer, or an array of any shape.

    Returns:
        The pair `(subchannel, level)`, each of the shape of `actions`.
    """
    config = scenarios.scenario(config)
    resource, level = split_actions(config, _to_indices("actions", actions, 0, config.num_actions))
    subchannel = resource // (config.num_pilots or 1)
    return DecodedActions(np.where(resource < config.num_resources, subchannel, SILENT), level)


def decode_pilots(config: str | Config, actions: Any) -> np.ndarray:
    """Return the pilot index of each action: 0 for the idle action and without `num_pilots`.

    Args:
        config: A scenario's name, or a `Config`.
        actions: An integer, or an array of any shape.
    """
    config = scenarios.scenario(config)
    resource, _ = split_actions(config, _to_indices("actions", actions, 0, config.num_actions))
    return resource % (config.num_pilots or 1)


def join_actions(config: Config, resource: Any, level: Any) -> Any:
    """Encode integers, arrays or tensors without validation, for inner loops."""
    return resource * config.num_levels + level


def split_actions(config: Config, actions: Any) -> tuple[Any, Any]:
    """Return `(resource, level)` without validation. Idle is resource `config.num_resources`."""
    return actions // config.num_levels, actions % config.num_levels


def get_idle_action(config: Config) -> int:
    """Return the action of not transmitting. It is legal only if `config.allow_idle` is set."""
    return join_actions(config, config.num_resources, 0)


def _to_indices(name: str, values: Any, start: int, stop: int) -> np.ndarray:
    array = validation.to_array(name, values)
    allowed = f"integers from {start} to {stop - 1}"
    if array.dtype.kind not in "iuf":
        raise validation.make_value_error(name, values, allowed)
    is_valid = _is_index(array, start, stop)
    if not is_valid.all():
        raise InputError(f"{name} contains {array[~is_valid][0]}, but must hold {allowed}.")
    return array.astype(np.int64)


def _is_index(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    return (array >= start) & (array < stop) & (array == np.floor(array))


def flatten_actions(actions: Any, config: Config, shape: tuple[int, int]) -> np.ndarray:
    """Return `actions[cells, agents]` as flat int64. The range of integers is not checked."""
    array = validation.to_array("actions", actions)
    if array.shape != shape:
        raise InputError(
            f"actions have shape {array.shape}, but must have shape {shape}: [cells, agents]."
        )
    if array.dtype.kind not in "iu":
        if array.dtype.kind != "f":
            raise InputError(f"actions have dtype {array.dtype}, but must be integers.")
        validate_actions(array, config)
    return np.ascontiguousarray(array, np.int64).ravel()


def validate_actions(actions: np.ndarray, config: Config) -> None:
    """Raise for the first of `actions[cells, agents]` that is fractional or out of range."""
    if not _is_index(actions, 0, config.num_actions).all():
        raise make_action_error(actions, config)


def make_action_error(actions: np.ndarray, config: Config) -> InputError:
    """Return the error that names the first invalid one of `actions[cells, agents]`."""
    cell, agent = np.argwhere(~_is_index(actions, 0, config.num_actions))[0]
    name = f"The action of {config.agents[agent]} in cell {cell}"
    allowed = f"an integer from 0 to {config.num_actions - 1}"
    return validation.make_value_error(name, actions[cell, agent].item(), allowed)


def parse_action(agent: str, action: Any, config: Config) -> int:
    """Validate one agent's action. An array of shape `(1,)`, as libraries send, is a scalar."""
    if getattr(action, "shape", None) == (1,):
        action = action[0]
    return validation.IntRange(0, config.num_actions - 1)(f"The action of {agent}", action)


def parse_action_dict(actions: Any, config: Config) -> list[int]:
    """Validate a PettingZoo dict of actions, and return them in the order of the agents axis."""
    if not isinstance(actions, Mapping):
        allowed = "a dict from each agent's name to its action"
        raise validation.make_value_error("actions", actions, allowed)
    agents = dict.fromkeys(config.agents)
    for name in actions:
        if name not in agents:
            raise validation.make_unknown_name_error("agent", name, agents)
    for agent in agents:
        if agent not in actions:
            raise InputError(
                f"actions has no entry for {agent}. Every agent needs an integer from 0 to "
                f"{config.num_actions - 1} in every slot, also when it has no packet."
            )
    return [parse_action(agent, actions[agent], config) for agent in agents]
