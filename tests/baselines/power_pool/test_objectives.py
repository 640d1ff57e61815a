"""The objectives against their definitions, and the pools for them against brute force."""

import functools
import itertools
import math

import numpy as np
import pytest

import gfnoma_env
from gfnoma_baselines import train
from gfnoma_baselines.open_loop.objective import OBJECTIVES
from gfnoma_baselines.power_pool import (
    best_fixed_power,
    best_pool,
    design_settings,
    evaluate_pool,
    extract_pool,
    refine_pool,
)
from gfnoma_env import InputError

pytestmark = pytest.mark.usefixtures("small_search")

CELL = gfnoma_env.scenario(
    "poisson",
    num_devices=8,
    num_subchannels=2,
    num_layers=2,
    layer_edges_m=[600],
    arrival_rate=4,
    min_rate_bps_hz=1,
    power_levels_w=(0.1, 0.9, 0.01),
    circuit_power_w=0.2,
    allow_idle=False,
    max_cycles=20,
)


def compute_expected_score(report, objective):
    delivery = [layer.mean for layer in report.delivery_per_layer if not math.isnan(layer.mean)]
    return {
        "throughput": report.throughput_bps.mean,
        "delivery": report.delivery.mean,
        "proportional_fair": math.prod(delivery) ** (1 / len(delivery)),
        "max_min": min(delivery),
        "energy_efficiency": 1 / report.energy_per_bit_j.mean,
    }[objective]


@functools.cache
def evaluate_all_pools():
    pools_w = itertools.product(CELL.power_levels_w, repeat=CELL.num_layers)
    return {pool_w: evaluate_pool(pool_w, CELL) for pool_w in pools_w}


def score_all_pools(objective):
    reports = evaluate_all_pools()
    return {pool_w: compute_expected_score(reports[pool_w], objective) for pool_w in reports}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("changes", [{}, {"num_primary": 1, "queue_size": 2, "deadline_slots": 4}])
def test_summed_terms_equal_the_report(objective, changes):
    config, totals = CELL.replace(**changes), 0
    actions = np.random.default_rng(0).integers(config.num_actions, size=(32, config.num_agents))
    report = gfnoma_env.evaluate(lambda _: actions, config, seed=1, episodes=32)
    env = gfnoma_env.batch_env(config, 32)
    env.reset(seed=1)
    for _ in range(config.max_cycles):
        totals += OBJECTIVES[objective].compute_terms(config, env.step(actions)).sum(0)
    expected, estimate = (
        compute_expected_score(report, objective),
        OBJECTIVES[objective].estimate_score(report),
    )
    assert OBJECTIVES[objective].compute_score(totals) == pytest.approx(expected, rel=1e-5)
    assert estimate.low < estimate.mean == pytest.approx(expected)
    assert estimate.mean < estimate.high


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_search_and_refinement_match_brute_force(objective):
    scores = score_all_pools(objective)
    best_score = max(scores.values())
    assert scores[best_pool(CELL, objective=objective).power_w] > 0.99 * best_score
    refined = refine_pool([0.01, 0.01], CELL, objective=objective, total_slots=24_000).pool
    assert scores[refined.power_w] > 0.97 * best_score
    best_fixed_score = max(scores[power_w, power_w] for power_w in CELL.power_levels_w)
    assert scores[best_fixed_power(CELL, objective=objective).power_w] == best_fixed_score


@pytest.mark.parametrize("objective", ["throughput", "max_min", "energy_efficiency"])
def test_ddqn_learns_for_the_objective(objective):
    settings = design_settings(CELL, objective)
    settings["total_slots"] = 80 * settings["num_cells"]
    policy = train("ddqn", CELL, settings=settings).policy()
    scores = score_all_pools(objective)
    assert extract_pool(policy, CELL, episodes=4).power_w == max(scores, key=scores.get)


@pytest.mark.parametrize("objective", ["delivery", "energy_efficiency"])
def test_planned_search_matches_brute_force(objective):
    config = gfnoma_env.scenario(
        num_devices=4,
        num_subchannels=2,
        num_layers=2,
        distances_m=(300, 450, 600, 950),
        fading="none",
        power_levels_w=(0.02, 0.1, 0.6),
        circuit_power_w=0.3,
        max_cycles=1,
    )
    scores = {
        pool_w: evaluate_pool(pool_w, config, objective=objective, episodes=2).score.mean
        for pool_w in itertools.product(config.power_levels_w, repeat=2)
    }
    report = evaluate_pool(best_pool(config, objective=objective), episodes=2)
    assert (report.subchannels, report.score.mean) == ("planned", max(scores.values()))


@pytest.mark.parametrize("objective", ["proportional_fair", "max_min"])
def test_fairness_omits_empty_layers_and_is_zero_for_a_starved_layer(objective):
    config = gfnoma_env.scenario(
        num_devices=2, num_subchannels=1, distances_m=(100, 900), fading="none", max_cycles=1
    )
    assert evaluate_pool([0.5] * 4, config, objective=objective).score.mean == 1
    assert evaluate_pool([0.5, 0.5, 0.5, 1e-3], config, objective=objective).score.mean == 0


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_score_is_zero_without_a_decoded_packet(objective):
    report = evaluate_pool([0.1, 0.1], CELL, objective=objective, min_rate_bps_hz=60, episodes=4)
    assert report.score.mean == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": "fair"}, "objective"),
        ({"objective": "max_min", "subchannels": "planned"}, "not a sum over devices"),
        ({"objective": "max_min", "placement": "uniform", "deadline_slots": 2}, "in one layer"),
    ],
)
def test_unsupported_objective_raises(arguments, message):
    with pytest.raises(InputError, match=message):
        best_pool(**arguments)
