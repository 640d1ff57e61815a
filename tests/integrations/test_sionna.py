"""The multi-antenna receiver and fractional power control against Sionna's implementations."""

import functools

import numpy as np
import pytest
import torch
from sionna.phy.mimo import lmmse_equalizer, mf_equalizer
from sionna.sys import open_loop_uplink_power_control

import gfnoma_env
from gfnoma_baselines import train
from gfnoma_baselines.comparators.power_control import compute_fractional_power_dbm

EQUALIZERS = {"mmse": lmmse_equalizer, "mrc": mf_equalizer}
NUM_CELLS, NUM_DEVICES, NUM_SLOTS = 64, 8, 2
# With a path loss exponent of 4, these path gains span ten orders of magnitude.
DEVICE_DISTANCES_M = tuple(np.geomspace(10**0.5, 1000, NUM_DEVICES).tolist())
JAMMER_DISTANCES_M = (5.0, 60.0, 700.0)


def compute_sionna_sinr(transmissions, combiner, sic_residual):
    """Return each device's SINR at its SIC stage, `[cells, agents]`; 0 for other agents.

    Each device is one stream. The other signals on its sub-channel enter the noise covariance,
    scaled by `sic_residual` if they are decodable and stronger. Sionna's second output is the
    effective noise variance of a unit-power symbol, so the SINR is its reciprocal.
    """
    subchannel, decodable = transmissions.subchannel, transmissions.decodable
    channel = transmissions.channel / np.sqrt(transmissions.noise_w[subchannel])[..., None]
    power_w = (np.abs(transmissions.channel) ** 2).sum(-1)
    _, num_agents, num_antennas = channel.shape

    # The axes are [cells, device, interferer].
    interferes = (subchannel[:, :, None] == subchannel[:, None]) & ~np.eye(num_agents, dtype=bool)
    is_cancelled = decodable[:, None] & (power_w[:, None] > power_w[:, :, None])
    weights = interferes * np.where(is_cancelled, sic_residual, 1.0)
    covariance = np.einsum("cij,cja,cjb->ciab", weights, channel, channel.conj())
    covariance += np.eye(num_antennas)

    # The SINR is proportional to ‖h‖². A unit norm avoids cancellation in Sionna's 1/d − 1.
    norm = np.linalg.norm(channel[decodable], axis=-1)
    h = torch.from_numpy(channel[decodable] / norm[:, None])
    s = torch.from_numpy(covariance[decodable])
    _, effective_noise = EQUALIZERS[combiner](h, h[..., None], s, precision="double")
    sinr = np.zeros(decodable.shape)
    sinr[decodable] = norm**2 / effective_noise[:, 0].numpy()
    return sinr


def decode_with_sionna(transmissions, combiner, sic_residual):
    """Decode every device, as the built-in receiver does with `min_rate_bps_hz=0`."""
    return transmissions.decodable, compute_sionna_sinr(transmissions, combiner, sic_residual)


def run_random_slots(config):
    """Return the stacked outcomes of seeded random actions, `[slots, cells, agents]`."""
    env, rng = gfnoma_env.batch_env(config, NUM_CELLS), np.random.default_rng(0)
    env.reset(seed=0)
    actions = rng.integers(config.num_actions, size=(NUM_SLOTS, NUM_CELLS, config.num_agents))
    outcomes = [env.step(joint_actions).outcome for joint_actions in actions]
    return gfnoma_env.Outcome(*map(np.stack, zip(*outcomes, strict=True)))


@pytest.mark.parametrize("sic_residual", [0, 0.01])
@pytest.mark.parametrize("num_jammers", [0, 3])
@pytest.mark.parametrize("num_antennas", [1, 2, 3, 4, 8, 16, 64])
@pytest.mark.parametrize("combiner", EQUALIZERS)
def test_sinr_matches_sionna_at_every_sic_stage(combiner, num_antennas, num_jammers, sic_residual):
    make_config = functools.partial(
        gfnoma_env.Config,
        num_devices=NUM_DEVICES,
        num_subchannels=2,
        num_antennas=num_antennas,
        num_jammers=num_jammers,
        distances_m=DEVICE_DISTANCES_M + JAMMER_DISTANCES_M[:num_jammers],
        noise_dbm=(-75, -72),
        min_rate_bps_hz=0,
        max_subchannel_power_w=None,
        allow_idle=True,
    )
    receiver = functools.partial(decode_with_sionna, combiner=combiner, sic_residual=sic_residual)
    expected = run_random_slots(make_config(receiver=receiver))
    actual = run_random_slots(make_config(combiner=combiner, sic_residual=sic_residual))

    devices = np.s_[..., :NUM_DEVICES]
    power_w = np.ma.masked_where(actual.subchannel != 0, actual.received_power_w)[devices]
    assert (power_w.max(-1) / power_w.min(-1)).max() > 1e10
    np.testing.assert_array_equal(actual.received_power_w, expected.received_power_w)
    np.testing.assert_array_equal(actual.sinr[devices] > 0, actual.transmitted[devices])
    np.testing.assert_allclose(actual.sinr, expected.sinr, rtol=1e-4)


@pytest.mark.parametrize(("p0_dbm", "alpha"), [(-105, 1), (-75, 0.8), (-30, 0.4), (10, 0)])
def test_fractional_power_control_matches_sionna(p0_dbm, alpha):
    config = gfnoma_env.scenario(
        "poisson",
        traffic="saturated",
        min_distance_m=100,
        path_loss_1km_db=128.1,
        power_levels_dbm=np.linspace(-25, 23, 97),
    )
    settings = {"p0_dbm": p0_dbm, "alpha": alpha}
    policy = train("fractional_power_control", config, settings=settings).policy()
    env = gfnoma_env.batch_env(config, NUM_CELLS)
    outcome = env.step(policy(env.reset(seed=0))).outcome
    path_loss = 1 / config.path_gain(outcome.distance_m.astype(float))
    expected_w = open_loop_uplink_power_control(
        torch.from_numpy(path_loss),
        torch.full(path_loss.shape, 12),  # The subcarriers of one resource block.
        alpha=alpha,
        p0_dbm=p0_dbm,
        ut_max_power_dbm=23,
        precision="double",
    )
    expected_dbm = 10 * np.log10(expected_w.numpy()) + 30
    formula_dbm = compute_fractional_power_dbm(10 * np.log10(path_loss), p0_dbm, alpha, 23)
    np.testing.assert_allclose(formula_dbm, expected_dbm, atol=1e-9)
    # Half of the 0.5 dB between levels, plus the path loss across half a ring at 100 m.
    np.testing.assert_allclose(10 * np.log10(outcome.power_w) + 30, expected_dbm, atol=0.25 + 0.09)
