"""The lower tail of exponential draws, reached by inverting the hash."""

import math

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import Config
from support import reference

UNIT_LINK = Config(
    num_devices=1,
    num_subchannels=1,
    distances_m=[1],
    path_gain_1m_db=0,
    power_levels_w=[1],
    max_subchannel_power_w=None,
)


def invert_splitmix(bits):
    for shift, multiplier in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        bits ^= bits >> shift ^ bits >> 2 * shift
        bits = bits * pow(multiplier, -1, 2**64) % 2**64
    return bits


def build_env_with_quantiles(config, quantiles, purpose, slot):
    """Return a batch in which cell i's first draw for `purpose` in `slot` is 1 − quantiles[i]."""
    env = gfnoma_env.batch_env(config, len(quantiles))
    env.reset(seed=0)
    key = reference.derive_slot_key(0, slot, purpose)
    streams = [(invert_splitmix(2**64 - int(q * 2**64)) - key) % 2**64 for q in quantiles]
    env.restore(env.snapshot() | {"streams": np.array(streams, np.uint64)})
    return env


@pytest.mark.parametrize("correlation", [0, 1e-9])
def test_the_outage_probability_is_exponential_down_to_1e_minus_11(correlation):
    probabilities = [1e-2, 1e-4, 7e-6, 1e-6, 1.7e-7, 5e-8, 1e-9, 1e-11]
    config = UNIT_LINK.replace(fading_correlation=correlation)
    env = build_env_with_quantiles(config, probabilities, reference.FADING, slot=0)
    gains = env.step(np.zeros((env.num_cells, 1), int)).outcome.received_power_w[:, 0]
    np.testing.assert_allclose(-np.expm1(-gains), probabilities, rtol=2e-3)


def test_a_rare_poisson_arrival_has_its_exact_probability():
    probability = -math.expm1(-1e-8)
    config = UNIT_LINK.replace(traffic="poisson", arrival_rate=1e-8)
    quantiles = [0.99 * probability, 1.01 * probability]
    env = build_env_with_quantiles(config, quantiles, reference.ARRIVAL_COUNT, slot=1)
    env.step([[0], [0]])
    assert env.situation().has_packet.tolist() == [[True], [False]]
