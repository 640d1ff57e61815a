"""`SlotMeter` counts every simulated slot once."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import gfnoma_env
from gfnoma_env.batch.metering import SlotMeter, pause_metering


def run_steps(env, step_count):
    for _ in range(step_count):
        env.step(np.zeros((env.num_cells, 8), int))


def make_env(num_cells):
    env = gfnoma_env.batch_env("layered", num_cells)
    env.reset(seed=0)
    return env


def test_restored_and_copied_batches_are_counted():
    env = make_env(3)
    run_steps(env, 7)
    with SlotMeter() as meter:
        snapshot = env.snapshot()
        run_steps(env, 2)
        env.restore(snapshot)
        for each in (env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
            run_steps(each, 5)
    run_steps(env, 1)
    assert meter.slot_count == 3 * (2 + 3 * 5)


def test_pause_applies_only_to_its_thread():
    with SlotMeter() as meter, pause_metering(), ThreadPoolExecutor(4) as executor:
        run_steps(make_env(1), 9)
        list(executor.map(run_steps, [make_env(2) for _ in range(4)], [50] * 4))
    assert meter.slot_count == 2 * 4 * 50


def test_pettingzoo_and_evaluate_are_counted_without_the_optimum():
    env = gfnoma_env.parallel_env("layered")
    with SlotMeter() as meter:
        env.reset(seed=0)
        env.step(dict.fromkeys(env.agents, 0))
        report = gfnoma_env.evaluate(lambda o: np.zeros(o.shape[:2], int), episodes=4, max_cycles=5)
    assert report.share_of_optimum is not None
    assert meter.slot_count == 1 + 4 * 5
