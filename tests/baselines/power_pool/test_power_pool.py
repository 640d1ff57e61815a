"""Search, extraction, evaluation, deployment and refinement of pools."""

import itertools

import numpy as np
import pytest

import gfnoma_env
from gfnoma_baselines import power_pool
from gfnoma_baselines.power_pool import (
    Pool,
    best_pool,
    evaluate_pool,
    extract_pool,
    refine_pool,
    search,
)
from gfnoma_baselines.power_pool.levels import sample_neighbours
from gfnoma_env import InputError

pytestmark = pytest.mark.usefixtures("small_search")
BEST_W = (0.9, 0.9, 0.1, 0.1)


def measure_kbps(pool, scenario=None, **settings):
    return evaluate_pool(pool, scenario, **settings).throughput_bps.mean / 1e3


def make_policy(levels, subchannels=(0, 1, 2, 3, 2, 3, 0, 1)):
    actions = gfnoma_env.encode_actions(gfnoma_env.scenario(allow_idle=True), subchannels, levels)
    return lambda observations: np.tile(actions, (len(observations), 1))


@pytest.mark.parametrize("seed", range(3))
def test_the_best_pool_matches_brute_force(seed):
    config = gfnoma_env.scenario(
        num_devices=5,
        num_subchannels=2,
        num_layers=3,
        distances_m=np.random.default_rng(seed).uniform(50, 1000, 5),
        fading="none",
        power_levels_w=(0.6, 0.1, 0.3),
        noise_dbm=(-95, -90),
    )
    values = {
        pool_w: gfnoma_env.optimum(config, power_pool_w=pool_w).throughput_bps
        for pool_w in itertools.product(config.power_levels_w, repeat=3)
    }
    assert values[best_pool(config).power_w] == pytest.approx(max(values.values()), rel=1e-5)


def test_poisson_reference_values():
    assert best_pool("poisson", power_levels_w=(0.1, 0.3, 0.9)).power_w == BEST_W
    assert measure_kbps(BEST_W, "poisson") == pytest.approx(156, rel=0.02)
    assert power_pool.best_fixed_power("poisson").power_w == (0.9,) * 4


def test_local_search_finds_the_exhaustive_result(monkeypatch):
    monkeypatch.setattr(search, "_MAX_POOLS", 400)
    assert best_pool("layered").power_w == BEST_W


def test_neighbours_are_all_pools_one_or_two_layers_away():
    pool, choices = np.array([0, 1, 2]), [range(3)] * 3
    near = sample_neighbours(pool, 3, 100, np.random.default_rng(0))
    expected = [p for p in itertools.product(*choices) if 1 <= (p != pool).sum() <= 2]
    assert sorted(map(tuple, near)) == expected


def test_energy_price_changes_the_best_planned_pool():
    config = gfnoma_env.scenario(
        num_devices=3,
        num_subchannels=2,
        num_layers=2,
        distances_m=(100, 400, 700),
        fading="none",
        power_levels_w=(0.1, 0.3, 0.6),
        energy_price=0.04,
    )
    rewards = {
        pool_w: evaluate_pool(pool_w, config, episodes=2).reward_per_slot.mean
        for pool_w in itertools.product(config.power_levels_w, repeat=2)
    }
    assert best_pool(config).power_w == max(rewards, key=rewards.get)
    assert best_pool(config) != best_pool(config, energy_price=0)


def test_evaluate_pool_uses_full_length_episodes():
    rng = np.random.default_rng(0)

    def policy(observations):
        subchannel = rng.integers(4, size=observations.shape[:2])
        return gfnoma_env.encode_actions("poisson", subchannel, 7)

    expected = gfnoma_env.evaluate(policy, "poisson", episodes=128).jain_index.mean
    assert expected == pytest.approx(0.29, abs=0.015)
    report = evaluate_pool([0.9] * 4, "poisson", episodes=128)
    assert report.jain_index.mean == pytest.approx(expected, abs=0.005)


def test_assignment_is_an_argument_and_is_reported():
    priced, random = (
        evaluate_pool(BEST_W, energy_price=1e-9),
        evaluate_pool(BEST_W, subchannels="random"),
    )
    assert priced.throughput_bps.mean == pytest.approx(383e3, rel=0.005)
    assert random.throughput_bps.mean == pytest.approx(131e3, rel=0.02)
    assert (priced.subchannels, random.to_dict()["subchannels"]) == ("planned", "random")
    assert "random sub-channels" in str(random)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenario": "poisson", "subchannels": "planned"}, "provably optimal"),
        ({"subchannels": "best"}, "subchannels"),
        ({"allow_idle": True}, "every packet sent"),
        ({"power_pool_w": [0.5] * 4}, "power_pool_w conflicts"),
    ],
)
def test_evaluate_pool_rejects_arguments_that_it_cannot_apply(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_pool(BEST_W, **arguments)


@pytest.mark.parametrize(
    ("uniform_counts", "expected_w"),
    [([6] * 4, (0.5,) * 4), ([4, 4, 6, 6], (0.9, 0.9, 0.5, 0.5))],
    ids=["0.5 W in 60% of slots", "modal levels that exceed the sum-power limit"],
)
def test_extraction_returns_modal_levels_even_if_another_pool_is_better(uniform_counts, expected_w):
    optimal, uniform = make_policy([7, 7, 7, 7, 0, 0, 0, 0]), make_policy([4] * 8)
    slots = itertools.count()

    def policy(observations):
        is_uniform = next(slots) % 10 < np.repeat(uniform_counts, 2)
        return np.where(is_uniform, uniform(observations), optimal(observations))

    pool = extract_pool(policy, episodes=4)
    assert pool.power_w == pool.most_used_w == expected_w
    assert pool.usage[3] == pytest.approx([0.4, 0, 0, 0, 0.6, 0, 0, 0])


def test_extraction_supports_dict_policies_and_unsorted_levels():
    def policy(observations):
        return {agent: 1 + i // 4 for i, agent in enumerate(observations)}

    pool = extract_pool(policy, batched=False, episodes=2, power_levels_w=(0.9, 0.4, 0.2))
    assert pool.power_w == (0.4, 0.4, 0.2, 0.2)


def test_idle_layer_gets_the_lowest_level():
    policy = make_policy([5] * 6 + [0, 0], [0, 1, 2, 3, 0, 1, -1, -1])
    pool = extract_pool(policy, episodes=2, allow_idle=True)
    assert pool.power_w == (0.6, 0.6, 0.6, 0.1)
    assert not pool.usage[3].any()


def test_a_deployed_pool_leaves_only_the_subchannel(tmp_path):
    Pool(BEST_W, gfnoma_env.scenario(num_subchannels=3)).save(tmp_path / "pool.json")
    batch = gfnoma_env.batch_env(power_pool.deployed_config(tmp_path / "pool.json"))
    batch.reset(seed=0)
    assert batch.action_space.n == 3
    power_w = batch.step(np.zeros((1, 8), int)).outcome.power_w[0]
    assert power_w == pytest.approx(np.repeat(BEST_W, 2))
    with pytest.raises(InputError, match="each of the 5 layers"):
        power_pool.deployed_config(BEST_W, num_layers=5)


@pytest.mark.parametrize(
    ("scenario", "change", "new_best_w"),
    [
        ("layered", {"max_subchannel_power_w": 0.6}, (0.5, 0.5, 0.1, 0.1)),
        ("poisson", {"arrival_rate": 2}, (0.9, 0.9, 0.9, 0.9)),
    ],
)
def test_refinement_recovers_from_a_changed_cell(scenario, change, new_best_w):
    cell = gfnoma_env.scenario(scenario, **change)
    refined, best = refine_pool(BEST_W, cell), measure_kbps(new_best_w, cell)
    assert measure_kbps(BEST_W, cell) < 0.95 * best
    assert measure_kbps(refined.pool) > 0.98 * best
    assert refined.history[0] == (0, Pool(BEST_W))
    assert refined.history[-1][1] == refined.pool


def test_refinement_respects_total_slots_and_is_deterministic():
    first, second = (refine_pool([0.85] * 4, "sensor", total_slots=70_000) for _ in range(2))
    assert first == second
    assert 0 < first.slots <= 70_000
    assert first.history[0][1].power_w == (0.9,) * 4
    assert sum(first.pool.power_w) < 3.6  # Batteries favour lower powers.
    with pytest.raises(InputError, match="each of the cell's 4 layers"):
        refine_pool([0.1, 0.2])
