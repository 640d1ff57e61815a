"""End-to-end workloads: evaluation, optimum search, rendering, training and start-up."""

import itertools
import os
import statistics
import tempfile

import step_functions
from timing import measure_peak_bytes, print_table, run_in_subprocess, time_interleaved

import gfnoma_env
from gfnoma_baselines.registry import LEARNERS
from gfnoma_env import SCENARIOS, scenario

SCENARIO_BY_LEARNER = {"minimax_q": "jammer", "friend_or_foe_q": "jammer", "joint_action_q": "semi"}
SCENARIO_BY_LEARNER |= dict.fromkeys(("nash_q", "stackelberg_q"), "semi")
SCENARIO_BY_LEARNER |= dict.fromkeys(("mean_field_q", "deep_mean_field_q", "aloha"), "poisson")
TRAINING_PROGRAM = """
import time, gfnoma_baselines
from gfnoma_baselines.registry import get_learner_class
get_learner_class({0!r})
gfnoma_baselines.train("random", {1!r})
start = time.perf_counter()
run = gfnoma_baselines.train({0!r}, {1!r})
print(time.perf_counter() - start, run.metrics[-1]["slots"] if run.metrics else 0)
"""
FIRST_STEP_PROGRAM = """
import gfnoma_env
env = gfnoma_env.parallel_env()
env.reset()
env.step(dict.fromkeys(env.agents, 0))
"""


def benchmark_tools():
    def make_evaluation(config):
        actions = next(step_functions.cycle_random_actions(config, 1024))
        return lambda: gfnoma_env.evaluate(
            lambda observations: actions[: len(observations)], config
        )

    def make_renderer(config, mode):
        env = gfnoma_env.parallel_env(config, render_mode=mode)
        step_functions.make_pettingzoo_step(env)()
        return env.render

    def measure_time_and_memory(function):
        return [
            time_interleaved({"": function}, rounds=3)[""] * 1e3,
            measure_peak_bytes(function) / 1e6,
        ]

    def measure_row(name):
        config = scenario(name)
        jobs = (
            make_evaluation(config),
            make_renderer(config, "rgb_array"),
            make_renderer(config, "ansi"),
        )
        return [f"`{name}`", *itertools.chain(*map(measure_time_and_memory, jobs))]

    header = ["", "`evaluate`, ms", "MB", "image, ms", "MB", "text, ms", "MB"]
    print_table("Evaluation and rendering", header, map(measure_row, SCENARIOS))

    def measure_search(devices):
        seeds = itertools.count()  # Results are cached, so each call uses a new seed.
        return [
            devices,
            *measure_time_and_memory(
                lambda: gfnoma_env.optimum(seed=next(seeds), num_devices=devices)
            ),
        ]

    print_table(
        "`optimum` on `layered`", ["devices", "ms", "peak MB"], map(measure_search, (2, 4, 8, 10))
    )


def benchmark_learners():
    def measure_row(name):
        scenario_name = SCENARIO_BY_LEARNER.get(name, "layered")
        _, peak, output = run_in_subprocess(TRAINING_PROGRAM.format(name, scenario_name))
        seconds, slots = map(float, output)
        return [
            f"`{name}`",
            f"`{scenario_name}`",
            seconds,
            slots / seconds if slots else "",
            peak / 1e6,
        ]

    header = ["", "scenario", "s", "slots per second", "peak resident MB"]
    print_table("Training with the defaults", header, map(measure_row, LEARNERS))


def benchmark_startup():
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}

        def measure_row(name, program, runs):
            seconds, peaks, _ = zip(*(run_in_subprocess(program, environment) for _ in range(runs)))  # noqa: B905
            return [name, statistics.median(seconds), max(peaks) / 1e6]

        rows = [
            measure_row("first step, cold cache", FIRST_STEP_PROGRAM, 1),
            measure_row("first step, warm cache", FIRST_STEP_PROGRAM, 5),
            measure_row("import only", "import gfnoma_env", 5),
        ]
    print_table("From interpreter start-up", ["", "s", "peak resident MB"], rows)
