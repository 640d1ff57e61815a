"""The action encoding."""

import numpy as np
import pytest
from hypothesis import given

import gfnoma_env
from gfnoma_env import InputError, decode_actions, encode_actions
from support.strategies import extended_configs


def test_known_actions():
    assert encode_actions("layered", [0, 1, 3], 4).tolist() == [4, 12, 28]
    assert encode_actions("poisson", -1) == 32
    subchannel, level = decode_actions("poisson", [[13, 32]])
    assert (subchannel.tolist(), level.tolist()) == ([[1, -1]], [[5, 0]])


@given(extended_configs(max_devices=8))
def test_decoding_inverts_encoding_and_agrees_with_the_simulator(config):
    actions = np.arange(config.num_actions)
    subchannel, level = decode_actions(config, actions)
    pilot = gfnoma_env.decode_pilots(config, actions)
    assert np.array_equal(encode_actions(config, subchannel, level, pilot), actions)
    env = gfnoma_env.batch_env(config, len(actions))
    env.reset(seed=0)
    outcome = env.step(np.repeat(actions[:, None], config.num_agents, axis=1)).outcome
    device = config.num_primary
    transmitted = outcome.transmitted[:, device]
    assert np.array_equal(outcome.subchannel[transmitted, device], subchannel[transmitted])
    assert np.array_equal(outcome.pilot[transmitted, device], pilot[transmitted])
    if not config.power_pool_w:
        expected_w = np.take(config.power_levels_w, level[transmitted])
        np.testing.assert_allclose(outcome.power_w[transmitted, device], expected_w, rtol=1e-6)


@pytest.mark.parametrize(
    ("subchannel", "level", "message"),
    [
        (4, 0, "subchannel contains 4.*0 to 3"),
        (-1, 0, "subchannel contains -1"),
        (0, 0.5, "level contains 0.5"),
        (0, "high", "level is 'high'"),
        ([0, 1], [0, 1, 2], "shapes"),
    ],
)
def test_invalid_fields_are_named(subchannel, level, message):
    with pytest.raises(InputError, match=message):
        encode_actions("layered", subchannel, level)
