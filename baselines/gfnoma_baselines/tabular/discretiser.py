"""Discretisation of the built-in observation, on the features that affect future slots."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray, jit
from gfnoma_env import Config, InputError, Observer, observation_layout
from gfnoma_env.spaces.features import AGE_SCALE_SLOTS, RATE_SCALE_BPS_HZ
from gfnoma_env.spaces.observations import get_layout_width

# The best sub-channel's SNR at maximum power, divided by the SNR that the minimum rate requires.
_SNR_MARGIN_EDGES = np.array([2.0, 4.0, 8.0, 16.0])


class Discretiser:
    """Maps observations `[..., features]` to states `[...]` in `range(num_states)`.

    An agent without a packet is in state 0. Otherwise the state encodes its layer (if variable),
    its battery level in thirds, whether its oldest packet is near the deadline, its age of
    information with `reward="age"`, and, under correlated fading, the last slot's best sub-channel
    and its SNR margin. A scenario with none of these features, such as `jammer`, has one state: it
    is a repeated one-shot game.
    """

    def __init__(self, config: Config) -> None:
        if isinstance(config.observation, Observer):
            raise InputError(
                "Tabular learners cannot discretise a custom observation. Call tabular.train with "
                "discretise=, or use a deep learner such as ddqn."
            )
        if config.observation == "feedback":
            raise InputError(
                "Tabular learners do not support observation='feedback': a table per agent gives "
                "each device an identity. Use observation='local', or a deep learner such as ippo."
            )
        layout = observation_layout(config)
        edges = {name: row for name, row in _compute_bin_edges(config).items() if name in layout}
        features = [(layout[name].start, layout[name].stop, len(edges[name])) for name in edges]
        self._width = get_layout_width(layout)
        self._features = np.array(features, np.int64).reshape(-1, 3)
        self._edges = np.array([edge for row in edges.values() for edge in row], np.float64)
        has_empty_state = config.traffic != "saturated" and "has_packet" in layout
        self._packet_column = layout["has_packet"].start if has_empty_state else -1
        self.num_states = has_empty_state + math.prod(
            (stop - start) * (num_edges + 1) for start, stop, num_edges in features
        )

    def __call__(self, observations: ArrayLike) -> IntArray:
        array = np.ascontiguousarray(observations, np.float32)
        if array.shape[-1] != self._width:
            raise InputError(
                f"observations have {array.shape[-1]} features, but must have {self._width}."
            )
        flat = array.reshape(-1, self._width)
        states = _compute_states(flat, self._features, self._edges, self._packet_column)
        return states.reshape(array.shape[:-1])


def _compute_bin_edges(config: Config) -> dict[str, Sequence[float]]:
    """Return each feature's bin edges, in the normalised units of the observation."""
    required_snr = max(2**config.min_rate_bps_hz - 1, 1.0)
    round_slots = math.ceil(config.num_devices / config.num_resources)  # Of a round-robin schedule.
    age_edges_slots = round_slots * np.array([0.5, 1, 2]) + 0.75
    edges: dict[str, Sequence[float]] = {
        "information_age": (age_edges_slots / (age_edges_slots + AGE_SCALE_SLOTS)).tolist(),
        "battery": (1 / 3, 2 / 3),
        "oldest_age": (0.8,),
        "last_gains": (np.log2(1 + _SNR_MARGIN_EDGES * required_snr) / RATE_SCALE_BPS_HZ).tolist(),
    }
    if config.home_layers is None and config.distances_m is None:
        edges["layer"] = ((np.arange(1, config.num_layers) + 0.5) / config.num_layers).tolist()
    return edges


@jit
def _compute_states(
    observations: NDArray[np.float32], features: IntArray, edges: FloatArray, packet_column: int
) -> IntArray:
    """Encode each feature as its argmax column and the bin of that column's value."""
    states = np.zeros(len(observations), np.int64)
    for index, observation in enumerate(observations):
        if packet_column >= 0 and observation[packet_column] == 0:
            continue
        state = first_edge = 0
        for feature in features:
            start, stop, num_edges = feature[0], feature[1], feature[2]
            argmax = start
            for column in range(start, stop):
                if observation[column] > observation[argmax]:
                    argmax = column
            state = (state * (stop - start) + argmax - start) * (num_edges + 1)
            for edge in range(first_edge, first_edge + num_edges):
                state += observation[argmax] >= edges[edge]
            first_edge += num_edges
        states[index] = state + (packet_column >= 0)
    return states
