"""Kills at random moments, and a very long run."""

import random
import resource
import subprocess
import sys
import time

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env

TRAIN = """
import sys, gfnoma_baselines
gfnoma_baselines.train(
    sys.argv[1], sys.argv[2], settings={settings}, out=sys.argv[3], resume=True, checkpoint_s=0,
    progress=lambda done, *_: print(done, flush=True),
)
"""


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("ddqn", "layered"),
        ("qmix", "sensor"),
        ("mappo", "poisson"),
        ("nash_q", "semi"),
        ("mean_field_q", "massive"),
    ],
)
def test_ten_kills_lose_nothing(name, scenario, tmp_path):
    """A checkpoint follows every iteration, so that many kills occur inside a write."""
    settings = {"num_cells": 1, "total_slots": 6000}
    command = [sys.executable, "-c", TRAIN.format(settings=settings), name, scenario, tmp_path]
    rng, reached = random.Random(0), 0
    for _ in range(10):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            first = int(child.stdout.readline())
            assert first > reached
            time.sleep(rng.uniform(0, 0.03))
            child.kill()
            reached = max([first, *map(int, child.stdout.read().split())])
    assert not (tmp_path / "weights.safetensors").exists()
    resumed = gfnoma_baselines.train(name, scenario, settings=settings, out=tmp_path, resume=True)
    uninterrupted = gfnoma_baselines.train(name, scenario, settings=settings)
    np.testing.assert_equal(resumed.weights, uninterrupted.weights)
    np.testing.assert_equal(resumed.metrics, uninterrupted.metrics)


LONG_RUN = """
import gfnoma_env
env = gfnoma_env.parallel_env()
actions = dict.fromkeys(env.possible_agents, 3)
for episodes in (1000, 100_000):
    for _ in range(episodes):
        env.reset()
        while env.agents:
            env.step(actions)
    print(open("/proc/self/status").read().split("VmRSS:")[1].split()[0])
"""


def test_ten_million_steps_take_no_more_memory():
    gfnoma_env.batch_env()  # Compiling would leave free memory that hides any growth.
    before_kib, after_kib = map(
        int, subprocess.check_output([sys.executable, "-c", LONG_RUN]).split()
    )
    assert after_kib - before_kib < 1024


@pytest.mark.parametrize(
    "call",
    [
        "gfnoma_env.batch_env(num_devices=10**9)",
        "gfnoma_env.batch_env('massive', 10**6)",
        "gfnoma_env.parallel_env(num_devices=100_000, observation='rates')",
        "gfnoma_env.optimum(num_devices=1000)",
        "gfnoma_env.optimum(num_devices=24, max_subchannel_power_w=None)",
        "gfnoma_env.evaluate(lambda observations: 0, episodes=10**10)",
        "gfnoma_baselines.train('ddqn', settings={'replay_size': 10**9})",
        "gfnoma_baselines.train('ddqn', settings={'hidden_sizes': [60_000] * 2})",
        "gfnoma_baselines.train('ddqn', settings={'hidden_sizes': [60_000], 'batch_size': 60_000})",
        "gfnoma_baselines.train('ddqn', num_devices=100_000, num_subchannels=4096)",
        "gfnoma_baselines.train('ippo', settings={'rollout_steps': 60_000})",
        "gfnoma_baselines.train('nash_q')",
    ],
)
def test_oversized_input_is_rejected_under_a_memory_limit(call):
    program = (
        "import time, gfnoma_env, gfnoma_baselines, gfnoma_baselines.tabular.learners\n"
        "import gfnoma_baselines.deep.algorithms.ddqn\n"
        "gfnoma_env.batch_env(); start = time.process_time()\n"
        f"try: {call}\n"
        "except gfnoma_env.InputError as error:\n"
        "    print(f'{time.process_time() - start:.2f} s', error)"
    )

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    output = subprocess.check_output(
        [sys.executable, "-c", program], preexec_fn=limit_memory, text=True
    )
    print(output)
    assert output
