"""The comparators against the reference values and closed forms."""

import copy
import pickle

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import train
from gfnoma_baselines.registry import get_learner_class
from gfnoma_env import InputError

pytestmark = pytest.mark.usefixtures("small_search")
FRACTIONAL = "fractional_power_control"
NAMES = ["random", "fixed_power", "aloha", "channel_inversion", "best_pool", FRACTIONAL]


def evaluate_run(run):
    return gfnoma_env.evaluate(run.policy(), run.config, with_optimum=False)


@pytest.mark.parametrize(
    ("name", "scenario", "settings", "value", "tolerance"),
    [
        ("random", "layered", {}, 13.4, 0.01),
        ("fixed_power", "layered", {}, 36.23, 0.002),
        ("fixed_power", "paper", {"power_w": 0.9}, 31.9, 0.003),
        ("best_pool", "layered", {}, 38.28, 0.002),
        ("random", "poisson", {}, 11.6, 0.02),
        ("fixed_power", "poisson", {}, 12.6, 0.02),
    ],
)
def test_reference_values(name, scenario, settings, value, tolerance):
    run = train(name, scenario, settings=settings)
    assert evaluate_run(run).spectral_efficiency_bps_hz.mean == pytest.approx(value, rel=tolerance)
    assert run.metrics[0]["throughput_bps"] == pytest.approx(value * 1e4, rel=0.03)


def test_aloha_finds_the_classical_optimum():
    """N devices on M collision channels do best at p = M/N, with M·(1 − 1/N)^(N−1) packets."""
    run = train(
        "aloha",
        num_devices=20,
        num_subchannels=2,
        distances_m=[100] * 20,
        fading="none",
        power_levels_w=[0.1],
        access="collision",
        allow_idle=True,
    )
    assert run.weights["probability"][0] == pytest.approx(0.1, rel=0.2)
    assert evaluate_run(run).packets_per_slot.mean == pytest.approx(2 * 0.95**19, rel=0.02)


def test_channel_inversion_raises_power_with_distance_and_truncates_at_the_edge():
    weights = train("channel_inversion", "poisson").weights
    assert (np.diff(weights["level"]) >= 0).all()
    assert (weights["level"][0], weights["level"][-1]) == (0, 7)
    assert (weights["probability"][0], weights["probability"][-1]) == (1, 0)


def test_fractional_power_control_uses_the_level_nearest_to_its_formula():
    levels_dbm, distances_m = np.arange(-30, 24), np.array([50, 130, 400, 700, 990])
    config = gfnoma_env.scenario(
        "poisson",
        num_devices=5,
        traffic="saturated",
        distances_m=distances_m,
        path_loss_1km_db=128.1,
        path_loss_exponent=3.76,
        power_levels_dbm=levels_dbm,
    )
    settings = {"p0_dbm": -75, "alpha": 0.8, "subchannels": "random"}
    policy, batch = (
        train(FRACTIONAL, config, settings=settings).policy(),
        gfnoma_env.batch_env(config),
    )
    power_w = batch.step(policy(batch.reset(seed=0))).outcome.power_w[0]
    expected_dbm = np.minimum(23, -75 + 0.8 * (128.1 + 37.6 * np.log10(distances_m / 1000)))
    assert 10 * np.log10(power_w) + 30 == pytest.approx(expected_dbm.round(), abs=1e-4)


def test_fractional_power_control_is_tuned_for_the_objective():
    """Fixed power is the case alpha = 0. On `layered`, the outer layers need more for delivery."""
    fractional, fixed = (
        train(name, settings={"objective": "delivery"}, power_levels_w=(0.1, 0.4, 0.8))
        for name in (FRACTIONAL, "fixed_power")
    )
    assert fractional.weights["alpha"] > 0
    assert evaluate_run(fractional).gain_over(evaluate_run(fixed), "delivery").low > 0


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scenario", ["paper", "sensor", "semi"])
def test_stored_and_copied_policies_give_the_same_actions(name, scenario, tmp_path):
    run = train(name, scenario, power_levels_w=(0.5, 0.1), max_cycles=10, out=tmp_path)
    batch = gfnoma_env.batch_env(run.config, 16)
    observations = batch.reset(seed=0)
    actions = gfnoma_baselines.load(tmp_path)(observations)
    assert np.array_equal(actions, run.policy()(observations))
    assert batch.step(actions).outcome.decoded.any()
    policy = get_learner_class(name).build_policy(run.config, run.settings, run.weights, 0)
    policy(observations)
    copies = copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))
    expected = policy(observations)
    assert all(np.array_equal(duplicate(observations), expected) for duplicate in copies)


@pytest.mark.parametrize(
    ("name", "settings", "changes", "message"),
    [
        ("fixed_power", {"power_w": 0.7}, {}, "one of power_levels_w"),
        ("fixed_power", {"power_w": 0.9}, {"max_subchannel_power_w": 0.5}, "no packet can be"),
        ("fixed_power", {"subchannels": "planned"}, {"placement": "uniform"}, "provably optimal"),
        ("best_pool", {}, {"power_pool_w": [0.1] * 4}, "no power to choose"),
        ("best_pool", {}, {"placement": "uniform", "observation": "rates"}, "know their layer"),
        ("best_pool", {"objective": "max_min"}, {}, "subchannels='random'"),
        (FRACTIONAL, {"alpha": 1.5}, {}, "alpha"),
        ("aloha", {"probability": 0.5}, {}, "allow_idle"),
    ],
)
def test_invalid_settings_raise(name, settings, changes, message):
    with pytest.raises(InputError, match=message):
        train(name, settings=settings, **changes)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("aloha", {"probability": 0.0}), ("rule", {"rule": "poisson"}), ("rule", {"rule": "massive"})],
)
def test_primary_users_and_jammers_always_transmit(name, settings):
    config = gfnoma_env.scenario("semi", num_jammers=1, distances_m=(900, 800, 950, 850))
    batch = gfnoma_env.batch_env(config, 64)
    actions = train(name, config, settings=settings).policy()(batch.reset(seed=0))
    transmitted = batch.step(actions).outcome.transmitted
    assert transmitted[:, [0, 3]].all()
    assert transmitted[:, 1:3].mean() < 0.4
