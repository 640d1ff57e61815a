"""The report's failed transmissions by cause, and its circuit energy."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import FAILURE_CAUSES, evaluate

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_receiver.py"


def make_random_policy(config):
    rng = np.random.default_rng(0)
    return lambda observations: rng.integers(config.num_actions, size=observations.shape[:2])


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("layered", {}),
        ("sensor", {"placement": "uniform", "redraw_positions": "slot", "fading_correlation": 0}),
        ("semi", {"access": "collision"}),
        ("jammer", {"access": "oma", "rate_model": "fixed", "blocklength": 8}),
        ("sensor", {"num_pilots": 3, "max_sic_depth": 1, "rate_model": "fixed", "blocklength": 8}),
    ],
)
def test_failures_and_energy_equal_the_outcomes(scenario, overrides):
    config = gfnoma_env.scenario(scenario, circuit_power_w=0.25, max_cycles=40, **overrides)
    report = evaluate(make_random_policy(config), config, seed=3, episodes=6, with_optimum=False)
    env, policy = gfnoma_env.batch_env(config, 6), make_random_policy(config)
    observations = env.reset(seed=3)
    outcomes = [env.step(policy(observations)).outcome for _ in range(40)]
    fields = (np.stack(field)[..., config.roles["device"]] for field in zip(*outcomes, strict=True))
    outcome = gfnoma_env.Outcome(*fields)
    transmitted = outcome.transmitted.sum((0, 2))
    for index, cause in enumerate(FAILURE_CAUSES[1:], 1):
        counts = (outcome.failure == index).sum((0, 2))
        assert report.per_episode[f"failures.{cause}"] == pytest.approx(counts / transmitted)
        assert report.failures[cause].mean == pytest.approx(counts.sum() / transmitted.sum())
        assert (f"cause: {cause}" in str(report)) == counts.any()
    assert report.failure_rate.mean == pytest.approx(1 - outcome.decoded.sum() / transmitted.sum())
    for layer, estimate in enumerate(report.failure_rate_per_layer):
        decoded = outcome.decoded[outcome.transmitted & (outcome.layer == layer)]
        expected = 1 - decoded.mean() if decoded.size else np.nan
        assert estimate.mean == pytest.approx(expected, nan_ok=True)
    power_w = outcome.power_w.sum() + 0.25 * transmitted.sum()
    assert report.energy_per_bit_j.mean == pytest.approx(power_w / outcome.rate_bps.sum(), 1e-5)


def test_pilot_collision_interval_covers_the_closed_form():
    config = gfnoma_env.scenario(num_pilots=2, max_subchannel_power_w=None)
    failures = evaluate(make_random_policy(config), config, episodes=64).failures
    assert failures["pilot_collision"].low < 1 - (7 / 8) ** 7 < failures["pilot_collision"].high
    assert failures["pilot_collision"].margin < 0.01
    assert failures["power_constraint"] == (0, 0, 0)


def test_example_receiver_gives_the_report_of_max_sic_depth():
    receiver = runpy.run_path(str(EXAMPLE))["decode_two_packets"]
    config = gfnoma_env.scenario("sensor", arrival_rate=9, max_subchannel_power_w=None)
    custom, built_in = (
        evaluate(make_random_policy(config), config, episodes=8, **overrides)
        for overrides in ({"receiver": receiver}, {"max_sic_depth": 2})
    )
    assert built_in.failures["sic_depth"].mean > 0
    assert str(custom) == str(built_in)
    for name, values in built_in.per_episode.items():
        assert custom.per_episode[name] == pytest.approx(values, rel=1e-5, nan_ok=True)
