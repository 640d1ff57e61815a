"""Design a power pool offline, deploy it from its file, and refine it online."""

import argparse
import tempfile
from pathlib import Path

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import power_pool

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train for 50,000 slots only")
overrides = {"total_slots": 50_000} if parser.parse_args().quick else {}


def print_throughput(name, pool, config):
    kbps = power_pool.evaluate_pool(pool, config).throughput_bps.describe(1e-3)
    print(f"{name}: {pool} gives {kbps} kbit/s")


# Design: DDQN learns one level per layer, and the greedy policy's levels are the pool.
config = gfnoma_env.scenario("layered")
settings = power_pool.design_settings(config) | overrides
run = gfnoma_baselines.train("ddqn", config, settings=settings)
pool = power_pool.extract_pool(run.policy(), config)
print_throughput("designed", pool, config)

# Deployment: devices take their power from the file, and learn only a sub-channel.
with tempfile.TemporaryDirectory() as directory:
    pool.save(Path(directory, "pool.json"))
    deployed = power_pool.deployed_config(Path(directory, "pool.json"))
run = gfnoma_baselines.train("ddqn", deployed, settings=overrides)
report = gfnoma_env.evaluate(run.policy(), deployed, with_optimum=False)
print(f"deployed, on learned sub-channels: {report.throughput_bps.describe(1e-3)} kbit/s")

# Refinement: the sum-power limit drops, and the base station adapts the pool from slot rewards.
changed = config.replace(max_subchannel_power_w=0.6)
print_throughput("after the change", pool, changed)
refined = power_pool.refine_pool(pool, changed, **overrides)
print_throughput(f"refined in {refined.slots:,} slots", refined.pool, changed)
