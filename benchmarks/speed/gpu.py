"""The simulator and the learners on a GPU."""

import functools
import time

import reference_slot
import step_functions
from timing import print_comparison, print_table, run_in_subprocess, time_interleaved

from gfnoma_env import SCENARIOS, Config, scenario

SLOTS_PER_SYNC = 20
TOTAL_AGENTS = 1 << 21
LEARNERS = ("ddqn", "qmix", "ippo", "optimistic_ppo")


def benchmark_gpu():
    import torch

    if not torch.cuda.is_available():
        print("\nThere is no GPU to time.")
        return
    print(f"\n# {torch.cuda.get_device_name()}")
    _compare_with_jax()
    _benchmark_scenarios()
    _benchmark_training()


def _make_cuda_step(config, num_cells):
    import torch

    upload = functools.partial(torch.as_tensor, device="cuda")
    return step_functions.make_batch_step(config, num_cells, upload, device="cuda")


def _time_slots(steps, rounds):
    """Return seconds per slot, with `SLOTS_PER_SYNC` slots queued per synchronisation."""
    import jax
    import torch

    def run_slots(step):
        for _ in range(SLOTS_PER_SYNC):
            results = step()
        jax.block_until_ready(results)
        torch.cuda.synchronize()

    seconds = time_interleaved(
        {name: functools.partial(run_slots, step) for name, step in steps.items()}, rounds
    )
    return {name: elapsed_s / SLOTS_PER_SYNC for name, elapsed_s in seconds.items()}


def _compare_with_jax():
    for num_cells in (4096, 65_536, 1_000_001):
        steps = {
            "`batch_env`": _make_cuda_step(Config(), num_cells)
        } | reference_slot.make_jax_steps(num_cells, "gpu")
        print_comparison(
            f"{num_cells:,} cells of `layered`",
            _time_slots(steps, 11),
            "ns per slot",
            1e9 / num_cells,
        )


def _benchmark_scenarios():
    def measure_row(name):
        config = scenario(name)
        num_cells = TOTAL_AGENTS // config.num_agents
        (seconds,) = _time_slots({name: _make_cuda_step(config, num_cells)}, 3).values()
        return [f"`{name}`", seconds * 1e9 / (num_cells * config.num_agents)]

    print_table(
        f"About {TOTAL_AGENTS:,} agents", ["", "ns per agent and slot"], map(measure_row, SCENARIOS)
    )


def _benchmark_training():
    import gfnoma_baselines

    def time_training(name, num_seeds=1):
        train = functools.partial(
            gfnoma_baselines.train, name, seed=range(num_seeds), device="cuda"
        )
        train(settings={"total_slots": 10_000})  # Warm-up, for compilation.
        start = time.perf_counter()
        train()
        return time.perf_counter() - start

    def time_subprocess(num_seeds):
        program = (
            f"import gfnoma_baselines as b; b.train('ddqn', seed=range({num_seeds}), device='cuda')"
        )
        return run_in_subprocess(program)[0]

    print_table(
        "Training on `layered`",
        ["", "s"],
        ([f"`{name}`", time_training(name)] for name in LEARNERS),
    )
    seed_counts = {"one seed": 1, "32 seeds": 32}
    print_comparison(
        "`ddqn`", {name: time_training("ddqn", n) for name, n in seed_counts.items()}, "s", 1
    )
    process_times_s = {name: time_subprocess(n) for name, n in seed_counts.items()}
    print_comparison("`ddqn`, including interpreter start-up", process_times_s, "s", 1)
