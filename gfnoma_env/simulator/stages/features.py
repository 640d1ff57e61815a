"""Evaluation of the features that `spaces.features` declares."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32

from gfnoma_env.simulator.buffers import LINK_FEATURE, LINK_GAIN, Agents, SimulatorState
from gfnoma_env.simulator.jit.compiler import dynamics_stage, generate_stage, stage
from gfnoma_env.simulator.jit.float_math import ONE, ZERO, log2_1p
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import Parameters
from gfnoma_env.spaces.features import FEATURES

_PROLOGUE = """\
row = 0
for index in range({feature_count}):
    if not params.feature_mask >> index & 1:
        continue
    values = state.features[row, span]
    row += 1
    iterations = len(values)
    if is_reset and {outcome_mask} >> index & 1:
        for i in parallel_range(iterations):
            values[i] = ZERO"""

_FEATURE_TEMPLATE = """\
    elif index == {index}:
        {inputs} = {sources}
        for i in parallel_range(iterations):
            value = float32(formula_{index}({arguments}))
            values[i] = value if value < ONE else ONE"""

_AGENT_SOURCES = {
    **{name: f"state.{name}[span]" for name in SimulatorState._fields},
    **{name: f"agents.{name}" for name in Agents._fields},
    **{f"last_{name}": f"outcome.{name}" for name in Outcome._fields},
}


def _generate_feature_stage() -> Callable[..., Any]:
    """Unroll one loop per feature. Its parameters are read before it, so that it vectorises."""
    branches, outcome_mask = [], 0
    namespace = {"float32": float32, "parallel_range": parallel_range, "ZERO": ZERO, "ONE": ONE}
    for index, feature in enumerate(FEATURES):
        names = list(inspect.signature(feature.formula).parameters)
        sources = ", ".join(_AGENT_SOURCES.get(name, f"params.{name}") for name in names)
        arguments = ", ".join(f"float32({x}{'[i]' * (x in _AGENT_SOURCES)})" for x in names)
        fields = {"inputs": ", ".join(names), "sources": sources, "arguments": arguments}
        branches.append(_FEATURE_TEMPLATE.format(index=index, **fields))
        outcome_mask |= ("outcome." in sources) << index
        namespace[f"formula_{index}"] = stage(feature.formula)
    prologue = _PROLOGUE.format(feature_count=len(FEATURES), outcome_mask=outcome_mask)
    signature = "params, is_reset, state, span, agents, outcome"
    return generate_stage("compute_features", signature, [prologue, *branches], namespace)


compute_features = _generate_feature_stage()
"""Fill one row of `state.features` for each feature that the config has."""


@dynamics_stage
def compute_gain_features(
    params: Parameters, noise_w: np.ndarray, path_gain: np.ndarray, links: np.ndarray, span: slice
) -> None:
    """Scale each link's gain as the rate that it gives one device at the maximum power."""
    feature_per_bps_hz = params.feature_per_bps_hz
    for subchannel in range(params.num_subchannels):
        gain, values = links[LINK_GAIN, subchannel, span], links[LINK_FEATURE, subchannel, span]
        snr_per_gain = params.max_power_w / noise_w[subchannel]
        for i in parallel_range(len(gain)):
            snr = min(path_gain[i] * gain[i] * snr_per_gain, float32(1e30))
            values[i] = min(log2_1p(snr) * feature_per_bps_hz, ONE)
