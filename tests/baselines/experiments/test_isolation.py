"""`report(slots, policy)` evaluates the policy without changing the training run's state."""

import sys

import numpy as np
import pytest

from gfnoma_baselines.experiments.benchmark import algorithms, protocol
from gfnoma_baselines.experiments.benchmark.job import BenchmarkJob, CurveRecorder

POLICIES = """
import random, threading
import numpy as np
import torch

step_count, module_rng = 0, np.random.default_rng(0)

def make_actions(observations, value):
    return np.full(observations.shape[:2], int(value) % 32)

def make_closure():
    hidden, rng = 0, np.random.default_rng(0)
    def act(observations):
        nonlocal hidden
        hidden += 1
        return make_actions(observations, hidden + rng.integers(32))
    return act

def act_with_global(observations):
    global step_count
    step_count += 1
    return make_actions(observations, step_count)

def make_global_function():
    global step_count
    step_count = 0
    return act_with_global

class RecurrentPolicy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.lock = torch.nn.Parameter(torch.ones(1)), threading.Lock()
        self.reset()
    def reset(self):
        self.hidden = self.weight * 0
    def forward(self, observations):
        self.hidden = self.hidden + self.weight  # deepcopy rejects a non-leaf tensor.
        return make_actions(observations, self.hidden.item())

class GlobalSampler:
    def __init__(self):
        global module_rng
        module_rng = np.random.default_rng(0)
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
    def __call__(self, observations):
        samples = random.random(), np.random.random(), torch.rand(1).item(), module_rng.random()
        return make_actions(observations, 1000 * sum(samples))

def train(config, seed, total_slots): pass
"""


@pytest.mark.parametrize(
    "factory", ["make_closure", "make_global_function", "RecurrentPolicy", "GlobalSampler"]
)
def test_report_leaves_the_policy_state_unchanged(user_module, tmp_path, factory):
    (tmp_path / f"{user_module}.py").write_text(POLICIES)
    (task,) = protocol.make_tasks(["layered"], 1, {"max_cycles": 2})
    spec = algorithms.make_spec(algorithms.load_algorithm(f"{user_module}:train"), task)
    recorder = CurveRecorder(BenchmarkJob(task, spec, 0))

    def collect_actions(report):
        policy, actions = getattr(sys.modules[user_module], factory)(), []
        for step in range(5):
            actions.append(policy(np.zeros((1, 1, 1))).item())
            report(step * 400_000, policy)
        return actions

    assert collect_actions(recorder) == collect_actions(lambda slots, policy: None)
    assert len(recorder.points) == 5
