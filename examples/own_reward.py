"""A user-defined reward: the sum rate of the half of the devices with the lowest rates."""

import numpy as np

import gfnoma_env


def compute_lower_half_mbps(outcome):
    """Each field of the outcome has shape [cells, agents]. Return [cells] or [cells, agents]."""
    rates_bps = np.sort(outcome.rate_bps, axis=1)
    return rates_bps[:, : rates_bps.shape[1] // 2].sum(axis=1) / 1e6


# A config can replace a scenario's name everywhere: parallel_env, batch_env and every adapter.
config = gfnoma_env.scenario("layered", reward=compute_lower_half_mbps)
subchannels = np.array([0, 1, 2, 3, 2, 3, 0, 1])  # Pairs layer 0 with 3, and layer 1 with 2.

for name, levels in (("inner 0.9 W, outer 0.1 W", [7] * 4 + [0] * 4), ("all 0.5 W", [4] * 8)):
    actions = gfnoma_env.encode_actions(config, subchannels, levels)
    report = gfnoma_env.evaluate(lambda obs, a=actions: np.tile(a, (len(obs), 1)), config)
    print(
        f"{name}: {report.throughput_bps.mean / 1e3:.0f} kbit/s in total, "
        f"{report.reward_per_slot.mean * 1e3:.0f} kbit/s for the lower half"
    )
