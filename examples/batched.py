"""Step thousands of parallel environments, and compare two policies on common random numbers."""

import numpy as np

import gfnoma_env

NUM_CELLS = 4096
batch = gfnoma_env.batch_env("poisson", num_cells=NUM_CELLS, max_cycles=20)
config = batch.config


def measure_kbps_by_layer(level_of_layer):
    """Return each layer's mean throughput in kbit/s, given each layer's power level."""
    rng, total_bps = np.random.default_rng(0), np.zeros(config.num_layers)
    observations = batch.reset(seed=0)  # [cells, agents, features]
    for _ in range(config.max_cycles):
        subchannels = rng.integers(config.num_subchannels, size=observations.shape[:2])
        levels = np.array(level_of_layer)[batch.situation().layer]
        step = batch.step(gfnoma_env.encode_actions(config, subchannels, levels))  # [cells, agents]
        observations, outcome = step.observations, step.outcome
        total_bps += np.bincount(outcome.layer.ravel(), outcome.rate_bps.ravel(), len(total_bps))
    return total_bps / (1e3 * NUM_CELLS * config.max_cycles)


for name, levels in (("0.9 W everywhere", [7, 7, 7, 7]), ("0.1 W in the outer half", [7, 7, 0, 0])):
    kbps = measure_kbps_by_layer(levels)
    print(f"{name}: {kbps.sum():.1f} kbit/s, by layer {kbps.round(1)}")
