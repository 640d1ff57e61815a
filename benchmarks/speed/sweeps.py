"""Sweeps of the simulator over interfaces, settings, thread counts and sizes."""

import itertools
import os

import step_functions
from timing import measure_peak_bytes, print_table, time_interleaved

from gfnoma_env import SCENARIOS, batch_env, scenario

BATCH_AGENTS = 32_768
SETTINGS = {
    "defaults": {},
    "2 devices": {"num_devices": 2},
    "33 devices, 7 sub-channels": {"num_devices": 33, "num_subchannels": 7},
    "64 sub-channels": {"num_subchannels": 64},
    "10,000 devices, 500 sub-channels": {"num_devices": 10_000, "num_subchannels": 500},
    "OMA, short packets": {"access": "oma", "blocklength": 200},
    "residual SIC, shadowing": {"sic_residual": 0.01, "shadowing_db": 8},
    "correlated fading": {"fading_correlation": 0.9, "redraw_positions": "episode"},
    "queues, batteries": {
        "traffic": "poisson",
        "arrival_rate": 4,
        "queue_size": 8,
        "deadline_slots": 20,
        "battery_j": 0.02,
        "harvest_w": 0.05,
    },
    "a pool, fair reward": {"power_pool_w": (0.1, 0.3, 0.5, 0.7), "reward": "fair"},
    "primaries, jammers": {"num_primary": 4, "num_jammers": 2},
    "custom reward": {"reward": lambda outcome: outcome.decoded},
}


def get_cell_count(config):
    return max(1, BATCH_AGENTS // config.num_agents)


def benchmark_interfaces():
    def measure_row(name, build, is_batched):
        configs = {key: scenario(key) for key in SCENARIOS}
        try:
            steps = {
                key: build(config, get_cell_count(config)) if is_batched else build(config)
                for key, config in configs.items()
            }
        except ModuleNotFoundError as error:
            return [f"{name}: {error.name} is not installed"]
        seconds = time_interleaved(steps, rounds=7, round_s=0.1)
        agents = {
            key: get_cell_count(config) * config.num_agents for key, config in configs.items()
        }
        return [
            name,
            *(seconds[key] * (1e9 / agents[key] if is_batched else 1e6) for key in configs),
        ]

    header = ["", *(f"`{name}`" for name in SCENARIOS)]
    rows = (
        measure_row(*item, is_batched=False)
        for item in step_functions.SINGLE_CELL_FACTORIES.items()
    )
    print_table("One cell: µs per slot", header, rows)
    rows = (measure_row(*item, is_batched=True) for item in step_functions.BATCH_FACTORIES.items())
    print_table(f"About {BATCH_AGENTS:,} agents: ns per agent and slot", header, rows)


def _measure_batch_bytes(config, num_cells):
    """Return the peak bytes of a batch and the results of two steps, excluding the actions."""
    actions = next(step_functions.cycle_random_actions(config, num_cells))

    def run_two_steps():
        env = batch_env(config, num_cells)
        env.reset()
        return env.step(actions), env.step(actions)

    run_two_steps()  # Warm-up, to exclude the memory of loading the kernel.
    return measure_peak_bytes(run_two_steps)


def benchmark_settings():
    def measure_row(name, overrides):
        config = scenario(**overrides)
        num_cells = get_cell_count(config)
        agents = num_cells * config.num_agents
        functions = {
            "batch": step_functions.make_batch_step(config, num_cells),
            "parallel": step_functions.make_parallel_step(config),
        }
        batch_s, baseline_s = time_interleaved(functions, rounds=5).values()
        return [
            name,
            baseline_s * 1e6,
            batch_s * 1e9 / agents,
            _measure_batch_bytes(config, num_cells) / agents,
        ]

    header = ["", "`parallel_env`, µs", "batch, ns per agent", "peak bytes per agent"]
    print_table(
        "`layered` with other settings", header, (measure_row(*item) for item in SETTINGS.items())
    )


def benchmark_threads():
    config, thread_counts = scenario(), sorted({1, 2, os.cpu_count()})

    def measure_row(num_cells):
        functions = {
            count: step_functions.make_batch_step(config, num_cells, num_threads=count)
            for count in thread_counts
        }
        baseline_s, *threaded_s = time_interleaved(functions).values()
        return [
            num_cells,
            baseline_s * 1e9 / num_cells,
            *(f"{baseline_s / time_s:.2f}×" for time_s in threaded_s),
        ]

    header = [
        "cells",
        "one thread, ns per slot",
        *(f"speed-up with {count}" for count in thread_counts[1:]),
    ]
    print_table("Threads", header, map(measure_row, (1, 16, 256, 1024, 2048, 4096, 16_384, 65_536)))


def benchmark_growth():
    def build_batch(num_cells, num_devices):
        config = scenario(num_devices=num_devices, max_subchannel_power_w=None)
        return step_functions.make_batch_step(config, num_cells), _measure_batch_bytes(
            config, num_cells
        )

    def build_episode(count):
        def run_episode():
            step = step_functions.make_batch_step(scenario(max_cycles=count), 64)
            for _ in range(count):
                step()

        return run_episode, measure_peak_bytes(run_episode)

    series = {
        "cells of 8 devices": (lambda n: build_batch(n, 8), (1, 7, 66, 655, 6554, 65_536)),
        "devices in one cell": (lambda n: build_batch(1, n), (2, 10, 100, 1000, 10_000)),
        "devices in 4,096 cells": (lambda n: build_batch(4096, n), (8, 80, 800)),
        "slots of 64 cells": (build_episode, (100, 1000, 10_000)),
    }
    for name, (build, sizes) in series.items():
        steps, peaks = zip(*map(build, sizes), strict=True)
        seconds = list(time_interleaved(dict(enumerate(steps)), rounds=21).values())
        rows = [[n, time_s * 1e6, peak / 1e6] for n, time_s, peak in zip(sizes, seconds, peaks)]  # noqa: B905
        for previous, row in itertools.pairwise(rows):
            row += [f"{row[k] / previous[k]:.1f}×" for k in (1, 2)]
        print_table(f"Growth: {name}", ["", "µs", "peak MB", "time", "memory"], rows)


def benchmark_antenna_growth(num_cells=64):
    """Print the MMSE-SIC step time against the senders and the antennas, on one thread."""
    sizes = list(itertools.product((8, 80, 800), (2, 4, 8, 16, 32, 64)))
    base_config = scenario(num_subchannels=2, max_subchannel_power_w=None, min_rate_bps_hz=0)
    steps = {
        (num_senders, num_antennas): step_functions.make_batch_step(
            scenario(base_config, num_devices=num_senders, num_antennas=num_antennas),
            num_cells,
            num_threads=1,
        )
        for num_senders, num_antennas in sizes
    }
    rows = []
    for (num_senders, num_antennas), step_s in time_interleaved(steps, rounds=7).items():
        slot_s = step_s / num_cells
        rows.append(
            [
                num_senders,
                num_antennas,
                slot_s * 1e6,
                slot_s * 1e9 / (num_senders * num_antennas**2),
            ]
        )
    header = ["senders", "antennas", "µs per slot", "ns per sender × antennas²"]
    print_table(f"Growth: MMSE-SIC on 2 sub-channels, {num_cells} cells, one thread", header, rows)
