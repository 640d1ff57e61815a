"""The comparison of a real or simulated GPU with the CPU."""

import numpy as np
import torch

import gfnoma_env
from gfnoma_env import SCENARIOS, scenario

# Between them: every stage, both orderings, shared and global scratch, and each copy of columns.
CASES = {name: scenario(name) for name in SCENARIOS if name != "massive"} | {
    "massive": scenario("massive", num_devices=300, num_subchannels=20, arrival_rate=60),
    "alone": scenario(num_devices=1, observation="rates"),
    "full block": scenario(num_devices=256, num_subchannels=70),
    "wide": scenario(num_devices=5, num_subchannels=300),
    "oma": scenario(access="oma", blocklength=200, reward="fair", energy_price=0.04),
    "collision": scenario("semi", access="collision", battery_j=0.01, observation="rates"),
    "antennas": scenario(
        num_antennas=3,
        num_subchannels=2,
        num_pilots=5,
        pilot_length=8,
        num_jammers=1,
        sic_residual=0.01,
        max_sic_depth=2,
        max_subchannel_power_w=None,
        rate_model="fixed",
        blocklength=50,
        traffic="periodic",
        period_slots=1,
        layer_edges_m=(100, 500, 600),
        reward="age",
        observation="feedback",
    ),
    "mrc": scenario(
        "sensor", num_antennas=2, combiner="mrc", access="oma", rate_model="fixed", blocklength=50
    ),
    "residual": scenario(
        "sensor", sic_residual=0.01, num_jammers=1, reward="energy_efficiency", shadowing_db=8
    ),
}


def collect_outputs(env, step):
    """Return every array that a user can read after a step, with cells as the first axis."""
    situation = [part for part in env.situation()[1:] if part is not None]
    return [step.observations, step.rewards, env.state(), *step.outcome, *situation]


def assert_matches_cpu(config, cells, slots):
    """Rounding can move a signal across a threshold, so one cell in 1,000 may differ."""
    cpu, gpu = (gfnoma_env.batch_env(config, cells, device=name) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.reset(seed=3).cpu(), cpu.reset(seed=3), rtol=1e-4, atol=1e-6)
    rng = np.random.default_rng(0)
    for _ in range(slots):
        actions = rng.integers(config.num_actions, size=(cells, config.num_agents))
        expected = collect_outputs(cpu, cpu.step(actions))
        actual = collect_outputs(gpu, gpu.step(torch.from_numpy(actions).to("cuda")))
        equal = np.ones(cells, bool)
        for tensor, array in zip(actual, expected, strict=True):
            assert tensor.is_cuda
            values = tensor.numpy(force=True)
            assert (values.shape, values.dtype) == (array.shape, array.dtype)
            tolerance = 1e-6 * np.abs(array).max() * (array is expected[1])  # Rewards are sums.
            equal &= np.isclose(values, array, rtol=1e-4, atol=tolerance).reshape(cells, -1).all(1)
        assert (~equal).sum() <= cells // 1000
        if not equal.all():
            gpu.restore(cpu.snapshot())
