"""Validation of the snapshots that `BatchEnv.restore` receives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gfnoma_env import validation
from gfnoma_env.errors import InputError
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import SimulatorState
from gfnoma_env.simulator.engine import Engine

_FORMAT_1_ROW_COUNTS = {"floats": 2, "ints": 6}


def parse_snapshot(snapshot: Any, engine: Engine) -> tuple[list[int], SimulatorState]:
    """Return the snapshot's clock and state, or raise `InputError` if they do not fit `engine`."""
    validation.InstanceOf(Mapping, "the dict that snapshot() returned")("snapshot", snapshot)
    config = engine.config
    specs = buffers.get_state_specs(config, engine.num_cells)
    clock = _read_array(snapshot, "clock", buffers.ArraySpec((4,), np.int64)).tolist()
    is_seeded, episode, slot, slots_left = clock
    if is_seeded not in (0, 1) or episode < -1 or min(slot, slots_left) < 0:
        raise InputError(f"The snapshot's clock, {clock}, is not one that snapshot() returns.")
    state = SimulatorState._make(
        _read_array(snapshot, name, spec)
        for name, spec in zip(SimulatorState._fields, specs, strict=True)
    )
    # Compiled code uses these as indices, without bounds checks.
    agents = buffers.view_agents((state.floats, state.ints), slice(None))
    indices = [
        (agents.layer, config.num_layers - 1),
        (agents.queue_head, config.queue_size),
        (agents.queue_length, config.queue_size),
    ]
    if state.supplied.size:
        supplied = buffers.view_supplied_positions((state.supplied,), slice(None))
        indices.append((supplied.layer, config.num_layers - 1))
    if not all(((values >= 0) & (values <= maximum)).all() for values, maximum in indices):
        raise InputError("The snapshot's layers or queues are out of range for this batch.")
    return clock, state


def _read_array(snapshot: Mapping[str, Any], name: str, spec: buffers.ArraySpec) -> np.ndarray:
    """Read one entry. Rows and buffers that were declared after it was saved start at zero."""
    if name not in snapshot:
        if 0 in spec.shape:
            return np.zeros(*spec)
        raise InputError(f"The snapshot has no {name!r} entry.")
    array = validation.to_array(f"The snapshot's {name}", snapshot[name])
    if array.ndim == 2 and _FORMAT_1_ROW_COUNTS.get(name, np.inf) <= len(array) < spec.shape[0]:
        array = np.pad(array, ((0, spec.shape[0] - len(array)), (0, 0)))
    if array.shape != spec.shape or array.dtype != spec.dtype:
        raise InputError(
            f"The snapshot's {name} does not fit this batch: it is {array.dtype} of shape "
            f"{array.shape}, but must be {np.dtype(spec.dtype)} of shape {spec.shape}."
        )
    return array
