"""Sensor nodes that learn from two rewards, as in Tashakori's survey of multi-agent Q-learning.

The external reward is the base station's acknowledgement of the node's packet. The internal
reward is a penalty on its energy consumption. Each node has a separate Q-table, and a higher
`energy_price` trades throughput for battery lifetime.
"""

import argparse

import gfnoma_baselines
import gfnoma_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train briefly, as a smoke test")
quick = parser.parse_args().quick

print(f"{'price per watt':>14}  {'packets per slot':>16}  {'uJ per bit':>14}")
for price in (0.0, 0.5, 1.0, 2.0):
    run = gfnoma_baselines.train(
        "independent_q",
        "sensor",
        reward_sharing="individual",  # external: 1/3 for each of the node's decoded packets
        energy_price=price,  # internal: the penalty per watt of transmit power
        settings={"total_slots": 100_000} if quick else {},
    )
    report = gfnoma_env.evaluate(run.policy(), run.config, episodes=64 if quick else None)
    packets, energy = report.packets_per_slot.describe(), report.energy_per_bit_j.describe(1e6)
    print(f"{price:14}  {packets:>16}  {energy:>14}")
