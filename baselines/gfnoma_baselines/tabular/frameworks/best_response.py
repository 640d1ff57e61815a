"""The kernels of `BestResponseFramework`.

A column is `action × num_contexts + context`. A context is the other agents' joint or mean action.
"""

import numpy as np

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray, jit
from gfnoma_baselines.tabular.tables import NO_ROW


@jit
def count_contexts(
    frequencies: FloatArray, rows: IntArray, contexts: IntArray, decay: float
) -> None:
    """Multiply each visited row's `frequencies` by `decay`, then increment its context."""
    for cell in range(len(rows)):
        for table in range(rows.shape[1]):
            row = rows[cell, table]
            if row != NO_ROW:
                for context in range(frequencies.shape[1] if decay < 1.0 else 0):
                    frequencies[row, context] *= decay
                frequencies[row, contexts[cell, table]] += 1.0


@jit
def update_boltzmann_policy(
    q: FloatArray,
    visits: FloatArray,
    frequencies: FloatArray,
    values: FloatArray,
    policy: FloatArray,
    updated_rows: IntArray,
    sizes: IntArray,
    temperature: float,
    relative_temperature: float,
) -> None:
    """Set the Boltzmann policy and its value, from Q averaged with the context `frequencies`.

    τ = `temperature` + `relative_temperature` × the range of those averages. At τ = 0 the policy
    is uniform over the maximising actions.
    """
    num_contexts = max(frequencies.shape[1], 1)
    expected_q = np.empty(policy.shape[2])
    for index in range(len(updated_rows)):
        row, size = updated_rows[index, 0], sizes[updated_rows[index, 1]]
        max_q, min_q = -np.inf, np.inf
        for action in range(size):
            offset = action * num_contexts
            expected_q[action] = q[row, 0, offset]
            # Unvisited entries are excluded, because their initial 0 is not an estimate.
            total = weight = 0.0
            for context in range(frequencies.shape[1]):
                if visits[row, offset + context]:
                    total += frequencies[row, context] * q[row, 0, offset + context]
                    weight += frequencies[row, context]
            if weight:
                expected_q[action] = total / weight
            max_q, min_q = max(max_q, expected_q[action]), min(min_q, expected_q[action])
        tau = temperature + relative_temperature * (max_q - min_q)
        total = weight = 0.0
        for action in range(size):
            regret = max_q - expected_q[action]
            policy[row, 0, action] = np.exp(-regret / tau) if tau else 1.0 * (regret == 0)
            total += policy[row, 0, action] * expected_q[action]
            weight += policy[row, 0, action]
        values[row, 0] = total / weight
        for action in range(size):
            policy[row, 0, action] /= weight
