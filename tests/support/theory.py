"""Helpers for comparisons with closed forms."""

import numpy as np
from scipy import stats

import gfnoma_env
from gfnoma_env import Config

# Noise of 1 W and a gain of 1, so that a power in watts is a mean SNR.
UNIT = Config(
    num_subchannels=1,
    noise_dbm=30,
    path_loss_exponent=0,
    path_gain_1m_db=0,
    max_subchannel_power_w=None,
    subchannel_bandwidth_hz=1,
)


def run_episode(config, actions=None, cells=4000, field=None, **settings):
    """Return a field or the rewards of one episode, as [slots, cells, agents]."""
    env = gfnoma_env.batch_env(config, cells, **settings)
    env.reset(seed=7)
    rng, shape, rows = np.random.default_rng(0), (cells, len(env.agents)), []
    while env.slots_left:
        selected = rng.integers(env.action_space.n, size=shape) if actions is None else actions
        step = env.step(np.broadcast_to(selected, shape))
        rows.append((getattr(step.outcome, field) if field else step.rewards).copy())
    return np.array(rows, float)


def assert_mean(samples, expected, tolerance=0.0):
    """Within four standard errors over the independent cells, plus the reference's own error."""
    per_cell = samples.mean(0)
    assert abs(per_cell.mean() - expected) <= 4 * stats.sem(per_cell) + tolerance
