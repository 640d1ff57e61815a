"""The rule-based policies match the values of independent simulations."""

import pytest

import gfnoma_baselines
import gfnoma_env


@pytest.mark.parametrize(
    ("scenario", "reward", "error"),
    [
        ("layered", 0.3828, 0.0002),
        ("poisson", 0.200, 0.004),
        ("sensor", 0.800, 0.001),
        ("massive", 0.908, 0.002),
    ],
)
def test_reference_values(scenario, reward, error):
    policy = gfnoma_baselines.train("rule", scenario).policy()
    measured = gfnoma_env.evaluate(policy, scenario).reward_per_slot
    assert measured.mean == pytest.approx(reward, abs=error + 2 * measured.margin)


@pytest.mark.parametrize(("scenario", "random_reward"), [("semi", 0.0270), ("jammer", 0.069)])
def test_game_rules_beat_a_random_policy(scenario, random_reward):
    policy = gfnoma_baselines.train("rule", scenario).policy()
    assert gfnoma_env.evaluate(policy, scenario).reward_per_slot.low > random_reward


def test_unsupported_rule_names_the_missing_feature():
    with pytest.raises(gfnoma_env.InputError, match="needs the feature 'last_gains'"):
        gfnoma_baselines.train("rule", "layered", settings={"rule": "sensor"})
