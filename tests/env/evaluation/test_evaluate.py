"""`evaluate` against a reference loop and closed forms."""

import json
import math
from collections import deque

import numpy as np
import pytest
from scipy import stats

import gfnoma_env
from gfnoma_env import InputError, NoOptimumError, evaluate
from gfnoma_env.evaluation import rollout

HALF_WATT_PAIRS = gfnoma_env.encode_actions("layered", [0, 1, 2, 3, 2, 3, 0, 1], 4)


def make_constant_policy(actions):
    return lambda observations: np.tile(actions, (len(observations), 1))


def make_random_policy(config, seed=0):
    rng = np.random.default_rng(seed)
    return lambda observations: rng.integers(config.num_actions, size=observations.shape[:2])


class StatefulPolicy:
    """A policy whose actions depend on the slot index and the observations."""

    def __init__(self, config):
        self.config, self.slot = config, None

    def reset(self):
        self.slot = 0

    def __call__(self, observations):
        self.slot += 1
        offsets = (observations[..., 5] * 1000).astype(int) + 5 * np.arange(self.config.num_agents)
        return (offsets + self.slot) % self.config.num_actions


class StatefulDictPolicy(StatefulPolicy):
    def __call__(self, observations):
        actions = super().__call__(np.array(list(observations.values())))
        return dict(zip(observations, actions, strict=True))


def count_packets_by_arrival_layer(outcome, layer_count):
    """Return the arrived and the decoded packets of each layer, from explicit FIFO queues."""
    arrived, decoded = np.zeros((2, layer_count))
    for cell, device in np.ndindex(outcome.layer.shape[1:]):
        queue = deque()
        for slot in range(len(outcome.layer)):
            index = slot, cell, device
            arrived[outcome.layer[index]] += outcome.arrived[index]
            if outcome.arrived[index] and not outcome.overflowed[index]:
                queue.append(outcome.layer[index])
            if outcome.decoded[index] or outcome.expired[index]:
                decoded[queue.popleft()] += outcome.decoded[index]
    return arrived, decoded


MOBILE = {"placement": "uniform", "redraw_positions": "slot"}


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("poisson", {}),
        ("sensor", {}),
        ("semi", {}),
        ("jammer", {}),
        ("poisson", MOBILE),
        ("poisson", MOBILE | {"queue_size": 3, "deadline_slots": 9, "num_primary": 1}),
        ("layered", MOBILE | {"queue_size": 9, "deadline_slots": 4, "num_jammers": 1}),
    ],
)
def test_metrics_equal_reference_loop(name, overrides):
    config = gfnoma_env.scenario(name, max_cycles=30, **overrides)
    report = evaluate(StatefulPolicy(config), config, seed=5, episodes=6)

    batch, policy, steps = gfnoma_env.batch_env(config, 6), StatefulPolicy(config), []
    observations = batch.reset(seed=5)
    policy.reset()
    for _ in range(30):
        steps.append(batch.step(policy(observations)))
        observations = steps[-1].observations
    fields = zip(*(step.outcome for step in steps), strict=True)
    out = gfnoma_env.Outcome(*(np.array(field)[..., config.roles["device"]] for field in fields))
    rewards = np.array([step.rewards for step in steps], float)
    arrived = out.arrived.sum()

    per_episode = out.rate_bps.astype(float).sum(2).mean(0)
    interval = stats.t.interval(0.95, 5, per_episode.mean(), stats.sem(per_episode))
    assert report.throughput_bps == pytest.approx((per_episode.mean(), *interval), rel=1e-3)
    assert report.energy_per_bit_j.mean == pytest.approx(
        out.power_w.sum() / out.rate_bps.sum(), rel=1e-4
    )
    assert report.latency_slots.mean == pytest.approx(out.age_slots[out.decoded].mean() + 1)
    assert report.packets_per_slot.mean == pytest.approx(out.decoded.sum(2).mean())
    assert report.drops["overflow"].mean == pytest.approx(out.overflowed.sum() / arrived)
    assert report.drops["deadline"].mean == pytest.approx(out.expired.sum() / arrived)
    assert report.delivery.mean == pytest.approx(out.decoded.sum() / arrived)
    assert report.packet_loss_rate.mean == pytest.approx(sum(map(float, report.drops.values())))
    fractions = report.delivery, report.packet_loss_rate, report.queued
    assert sum(map(float, fractions)) == pytest.approx(1)
    packet_bps = config.min_rate_bps_hz * config.subchannel_bandwidth_hz
    assert report.per_episode["goodput_bps"] == pytest.approx(
        out.decoded.sum(2).mean(0) * packet_bps
    )
    slots = np.arange(30)[:, None, None]
    last_delivery = np.maximum.accumulate(np.where(out.decoded, slots, -1))
    assert report.age_of_information_slots.mean == pytest.approx((slots - last_delivery + 1).mean())
    latencies = out.age_slots[out.decoded] + 1
    expected_distribution = {x: np.mean(latencies == x) for x in np.unique(latencies).tolist()}
    assert report.latency_distribution == pytest.approx(expected_distribution)
    for probability in (0, 0.5, 0.9, 1):
        expected = np.quantile(latencies, probability, method="inverted_cdf")
        assert report.compute_latency_quantile(probability) == expected
    layer_counts = count_packets_by_arrival_layer(out, config.num_layers)
    for delivery, arrived, decoded in zip(report.delivery_per_layer, *layer_counts, strict=True):
        expected = decoded / arrived if arrived else math.nan
        assert delivery.mean == pytest.approx(expected, nan_ok=True)
    for role, span in config.roles.items():
        assert report.returns[role].mean == pytest.approx(rewards[..., span].sum(0).mean())
    totals, active = out.rate_bps.astype(float).sum(0), out.has_packet.any(0)
    jain = [x[on].mean() ** 2 / (x[on] ** 2).mean() for x, on in zip(totals, active, strict=True)]
    assert report.jain_index.mean == pytest.approx(np.mean(jain))


def test_dict_policies_and_small_batches_give_equal_reports(monkeypatch):
    config = gfnoma_env.scenario("sensor", max_cycles=20)
    expected = evaluate(StatefulPolicy(config), config, episodes=7)
    monkeypatch.setattr(rollout, "_MAX_BATCH_AGENTS", 36)
    assert evaluate(StatefulPolicy(config), config, episodes=7) == expected
    assert evaluate(StatefulDictPolicy(config), config, episodes=7, batched=False) == expected


def test_throughput_interval_coverage():
    """One device at a mean SNR of 10 dB has 2.9065 bit/s/Hz."""
    cell = gfnoma_env.scenario(
        num_devices=1,
        distances_m=[100],
        path_gain_1m_db=-20,
        min_rate_bps_hz=0,
        max_cycles=10,
    )
    reports = [
        evaluate(make_constant_policy([0]), cell, seed=seed, episodes=8, with_optimum=False)
        for seed in range(300)
    ]
    covered = [
        low < 2.9065 < high for _, low, high in (r.spectral_efficiency_bps_hz for r in reports)
    ]
    assert 0.91 < np.mean(covered) < 0.99


def test_share_of_the_optimum_is_paired():
    best, fixed = evaluate(gfnoma_env.optimum()), evaluate(make_constant_policy(HALF_WATT_PAIRS))
    assert best.share_of_optimum == (1, 1, 1)
    assert fixed.share_of_optimum.mean == pytest.approx(36.23 / 38.28, abs=0.001)
    gain = best.gain_over(fixed)
    assert gain.mean == pytest.approx(0.057, abs=0.001)
    assert gain.margin < best.throughput_bps.margin / best.throughput_bps.mean / 2
    with pytest.raises(InputError, match="seed and episodes"):
        best.gain_over(evaluate(gfnoma_env.optimum(), seed=1, episodes=2))


def test_missing_optimum_has_a_reason():
    policy = make_random_policy(gfnoma_env.scenario("poisson"))
    report = evaluate(policy, "poisson", episodes=2)
    assert report.share_of_optimum is None
    assert "traffic is 'poisson'" in str(report)
    with pytest.raises(NoOptimumError):
        evaluate(policy, "poisson", with_optimum=True)
    unconstrained = evaluate(
        make_constant_policy(HALF_WATT_PAIRS), episodes=2, max_subchannel_power_w=None
    )
    assert "with_optimum=True" in unconstrained.no_optimum_because


def test_team_reward_is_independent_of_reward_sharing():
    shared, individual = (
        evaluate(
            make_constant_policy(HALF_WATT_PAIRS),
            episodes=4,
            energy_price=0.01,
            reward_sharing=sharing,
        )
        for sharing in ("shared", "individual")
    )
    expected = shared.throughput_bps.mean / 1e6 - 0.01 * 8 * 0.5
    assert shared.reward_per_slot.mean == pytest.approx(expected, rel=1e-5)
    assert individual.reward_per_slot.mean == pytest.approx(expected, rel=1e-5)
    assert individual.returns["device"].mean == pytest.approx(100 * expected / 8, rel=1e-5)


def test_undefined_metrics_give_valid_json():
    idle = gfnoma_env.encode_actions(gfnoma_env.scenario(allow_idle=True), [-1] * 8)
    report = evaluate(make_constant_policy(idle), allow_idle=True, episodes=1, with_optimum=False)
    document = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert document["throughput_bps"] == {"mean": 0, "low": None, "high": None}
    assert document["energy_per_bit_j"]["mean"] is None
    assert "n/a" in str(report)


def test_default_seed_differs_from_small_seeds():
    policy = make_constant_policy(HALF_WATT_PAIRS)
    default = evaluate(policy, episodes=50, with_optimum=False).episode_throughput_bps
    for seed in range(3):
        small_seed = evaluate(
            policy, seed=seed, episodes=50, with_optimum=False
        ).episode_throughput_bps
        assert not np.isin(default, small_seed).any()


def test_invalid_policy_error_names_the_fix():
    with pytest.raises(AttributeError) as caught:
        evaluate(lambda observations: dict.fromkeys(observations.keys(), 0))
    assert "batched=False" in caught.value.__notes__[-1]
    with pytest.raises(InputError, match="batched=False"):
        evaluate(lambda observations: {"device_0": 0})
    with pytest.raises(InputError, match="no entry for device_1"):
        evaluate(lambda observations: {"device_0": 0}, batched=False)
    with pytest.raises(InputError, match="policy is 'layered'"):
        evaluate("layered")
    with pytest.raises(InputError, match="episodes is 0"):
        evaluate(make_constant_policy(HALF_WATT_PAIRS), episodes=0)


def test_delivery_counts_queued_packets():
    config = gfnoma_env.scenario("poisson", queue_size=100, deadline_slots=1000)
    report = evaluate(make_random_policy(config), config, episodes=64)
    assert report.delivery.mean == pytest.approx(0.08, abs=0.01)
    assert report.queued.mean == pytest.approx(1 - report.delivery.mean)
    assert "still queued" in str(report)


def test_age_of_information_of_slotted_aloha():
    """With success probability q per slot, the age after slot t has mean Σ_{k ≤ t} (1 − q)^k."""
    config = gfnoma_env.scenario(
        num_devices=100,
        num_subchannels=1,
        power_levels_w=[0.5],
        access="collision",
        min_rate_bps_hz=0,
        allow_idle=True,
        max_cycles=3000,
    )
    rng, (idle, transmit) = np.random.default_rng(0), gfnoma_env.encode_actions(config, [-1, 0])
    report = evaluate(
        lambda observations: np.where(rng.random(observations.shape[:2]) < 0.01, transmit, idle),
        config,
        episodes=16,
        with_optimum=False,
    )
    expected_ages = np.cumsum((1 - 0.01 * 0.99**99) ** np.arange(3001))[1:]
    assert expected_ages[-1] == pytest.approx(270.47, abs=0.01)
    assert report.age_of_information_slots.mean == pytest.approx(expected_ages.mean(), rel=0.03)


def test_long_latencies_are_rounded_up_by_at_most_one_bin():
    """A saturated device that is idle for 9,000 slots then delivers packets of latency 9,001."""
    config = gfnoma_env.scenario(
        num_devices=1, min_rate_bps_hz=0, allow_idle=True, queue_size=2, deadline_slots=10**9
    )
    actions = iter(gfnoma_env.encode_actions(config, [-1] * 9000 + [0]))
    report = evaluate(
        lambda _: [[next(actions)]], config, max_cycles=9001, episodes=1, with_optimum=False
    )
    assert report.latency_slots.mean == 9001
    assert 9001 <= report.compute_latency_quantile(1) <= 9001 * 1.0005


@pytest.mark.parametrize("is_static", [False, True])
def test_loss_rate_interval_covers_rare_outages(is_static):
    """The outage probability is 1e-5. A static channel loses entire episodes."""
    config = gfnoma_env.scenario(
        num_devices=1,
        distances_m=[100],
        path_gain_1m_db=20,
        fading_correlation=float(is_static),
        max_cycles=50,
    )
    policy = make_constant_policy([0])
    intervals = [
        evaluate(policy, config, seed=seed, with_optimum=False).packet_loss_rate
        for seed in range(30)
    ]
    assert sum(low <= 1e-5 <= high for _, low, high in intervals) >= 28
    assert min(low for _, low, _ in intervals) == 0
    independent_trials = 1024 * (1 if is_static else 50)
    assert 3 < min(high for _, _, high in intervals) * independent_trials < 5


def test_gain_over_compares_any_metric():
    config = gfnoma_env.scenario("sensor", max_cycles=20)
    first, second = (evaluate(make_random_policy(config, i), config, episodes=64) for i in (0, 1))
    for metric in ("packets_per_slot", "latency_slots", "jain_index", "energy_per_bit_j"):
        expected = getattr(first, metric).mean / getattr(second, metric).mean - 1
        assert first.gain_over(second, metric).mean == pytest.approx(expected)
    assert first.gain_over(first, metric="drops.deadline") == pytest.approx((0, 0, 0), abs=1e-12)
    assert {values.shape for values in first.per_episode.values()} == {(64,)}
    with pytest.raises(InputError, match="Unknown metric 'share_of_optimum'"):
        first.gain_over(second, "share_of_optimum")
    with pytest.raises(InputError, match="slots_per_episode is 20 and 5"):
        first.gain_over(evaluate(make_random_policy(config), config, episodes=64, max_cycles=5))


def test_report_is_ascii():
    report = evaluate(make_constant_policy(HALF_WATT_PAIRS), episodes=2)
    assert str(report).isascii()


@pytest.mark.parametrize("batched", [True, False])
def test_progress_counts_slots_of_policy_and_optimum(batched):
    config, calls = gfnoma_env.scenario(max_cycles=4), []
    policy = (StatefulPolicy if batched else StatefulDictPolicy)(config)
    evaluate(policy, config, episodes=3, batched=batched, progress=lambda *call: calls.append(call))
    assert calls[0] == (3 if batched else 1, 24)
    assert calls[-1] == (24, 24)
    assert calls == sorted(set(calls))


def test_optimum_rollout_does_not_call_the_reward_function():
    calls = []

    def compute_reward(outcome):
        calls.append(outcome)
        return outcome.rate_bps

    policy = make_constant_policy(HALF_WATT_PAIRS)
    report = evaluate(policy, reward=compute_reward, episodes=2, max_cycles=5)
    assert report.share_of_optimum is not None
    assert len(calls) == 5
