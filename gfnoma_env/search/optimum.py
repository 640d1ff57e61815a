"""The optimal fixed joint action, in cells where no adaptive policy has a higher objective.

Sub-channels are independent, so the search finds the best power levels for each subset of the
devices, and then the best partition into subsets by dynamic programming. It is exact up to the
Monte Carlo error of the subsets' values.
"""

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gfnoma_env import validation
from gfnoma_env.config import scenarios
from gfnoma_env.config.hooks import Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import NoOptimumError
from gfnoma_env.search.elimination import CostLimitError, SuccessiveElimination, is_deterministic
from gfnoma_env.search.monte_carlo import ADDITIVE_OBJECTIVES, MonteCarloEvaluator
from gfnoma_env.search.partitions import Subsets, read_device_layers
from gfnoma_env.search.supported_settings import make_search_config
from gfnoma_env.spaces.actions import SILENT, decode_actions, encode_actions

Result = TypeVar("Result")

_SCORING_DRAWS = 1 << 20
# `evaluate` uses only the actions of a cost-limited search, and measures their throughput itself.
_LIMITED_SCORING_DRAWS = 32
_NON_ADDITIVE_OBJECTIVES = ("proportional_fair", "max_min", "energy_efficiency")


@dataclass(frozen=True, eq=False)
class Optimum:
    """The joint action that maximises an objective. It is also a batched policy.

    Attributes:
        actions: One action per device; read-only.
        subchannels: Each device's sub-channel, or −1 if it is idle.
        power_w: Each device's transmit power, or 0 if it is idle.
        throughput_bps: The mean throughput, on samples that the search did not use.
        standard_error_bps: The standard error of that mean.
        spectral_efficiency_bps_hz: The throughput over the bandwidth of one sub-channel.
        delivery: The mean fraction of the devices that are decoded in a slot, on the same samples.
    """

    actions: np.ndarray
    subchannels: tuple[int, ...]
    power_w: tuple[float, ...]
    throughput_bps: float
    standard_error_bps: float
    spectral_efficiency_bps_hz: float
    delivery: float

    def __call__(self, observations: Any) -> np.ndarray:
        return np.tile(self.actions, (len(observations), 1))


def optimum(
    scenario: str | Config = "layered",
    *,
    objective: str = "throughput",
    seed: int = 0,
    num_threads: int | None = None,
    **settings: Any,
) -> Optimum:
    """Find the policy with the highest throughput or delivery, regardless of the config's reward.

    Args:
        scenario: A scenario's name, or a `Config`.
        objective: "throughput" or "delivery", the objectives that are sums over devices.
        seed: Seeds the samples of the search, and the independent samples that score its result.
        num_threads: The maximum number of simulator threads; by default one per core.
        **settings: Fields of `Config` to override.

    Returns:
        The optimal joint action, with its throughput and delivery.

    Raises:
        NoOptimumError: If an adaptive policy could outperform every fixed action, a setting or
            `objective` is unsupported, or the search space is too large.
    """
    config = scenarios.scenario(scenario, **settings)
    seed = validation.IntRange(0)("seed", seed)
    num_threads = validation.validate_thread_count("num_threads", num_threads)
    return find_optimum(config, seed, num_threads, limit_cost=False, objective=objective)


def find_optimum(
    config: Config,
    seed: int,
    num_threads: int | None,
    *,
    limit_cost: bool,
    objective: str = "throughput",
) -> Optimum:
    """Run or look up the search. With `limit_cost`, reject one that exceeds a few CPU seconds."""
    actions = find_optimal_actions(config, objective, seed, num_threads, limit_cost)
    draw_count = _LIMITED_SCORING_DRAWS if limit_cost else _SCORING_DRAWS
    config = make_search_config(config)
    return _call_cached(_score_actions, config, tuple(actions), draw_count, seed, num_threads)


def find_optimal_actions(
    config: Config, objective: str, seed: int, num_threads: int | None, limit_cost: bool = False
) -> np.ndarray:
    """Return the read-only actions `[devices]` of `find_optimum`, without scoring them."""
    _validate_objective(objective)
    config = make_search_config(config)
    actions = _call_cached(_search, config, objective, seed, num_threads, limit_cost)
    if actions is None:
        raise NoOptimumError(
            "The search for the optimum exceeds the default cost limit: with_optimum=True runs it."
        )
    return actions


def _validate_objective(objective: str) -> None:
    """Raise `NoOptimumError` for an objective that is not a sum over devices."""
    validation.Choice((*ADDITIVE_OBJECTIVES, *_NON_ADDITIVE_OBJECTIVES))("objective", objective)
    if objective in _NON_ADDITIVE_OBJECTIVES:
        raise NoOptimumError(
            f"objective={objective!r} is not a sum over devices, so it has no exact search. "
            "optimum takes 'throughput' or 'delivery'."
        )


def clear_optimum_cache() -> None:
    """Discard the cached results, so that the next `optimum` call searches again."""
    _search.cache_clear()
    _score_actions.cache_clear()


def _call_cached(
    function: "functools._lru_cache_wrapper[Result]", config: Config, *arguments: Hashable
) -> Result:
    # A user's callback may be unhashable, or may have changed since the last call.
    has_sampler = isinstance(config.fading, Sampler)
    return (function.__wrapped__ if has_sampler else function)(config, *arguments)


@functools.lru_cache(maxsize=256)
def _search(
    config: Config, objective: str, seed: int, num_threads: int | None, limit_cost: bool
) -> np.ndarray | None:
    """Return the best actions, or None (which is cached too) if the cost limit is exceeded."""
    reduced_config, subchannel_indices = _select_subchannels(config)
    subsets = Subsets(reduced_config)
    try:
        search = SuccessiveElimination(subsets, objective, seed, num_threads, limit_cost)
        subchannel, level = decode_actions(reduced_config, search.find_best_actions())
    except CostLimitError:
        return None
    subchannel = np.where(subchannel == SILENT, SILENT, subchannel_indices[subchannel])
    actions = encode_actions(config, subchannel, level)
    actions.flags.writeable = False
    return actions


@functools.lru_cache(maxsize=256)
def _score_actions(
    config: Config,
    joint_action: tuple[int, ...],
    draw_count: int,
    seed: int,
    num_threads: int | None,
) -> Optimum:
    actions = np.array(joint_action)
    actions.flags.writeable = False
    subchannel, level = decode_actions(config, actions)
    transmits = subchannel != SILENT
    reduced_config, subchannel_indices = _select_subchannels(config)
    reduced_subchannel = np.where(transmits, subchannel_indices.searchsorted(subchannel), SILENT)
    reduced_actions = encode_actions(reduced_config, reduced_subchannel, level)[None]

    draw_count = 1 if is_deterministic(config) else draw_count
    evaluator = MonteCarloEvaluator(reduced_config, draw_count, (seed, 0), num_threads)
    ((_, values),) = evaluator.iterate_values(reduced_actions, ["throughput", "delivery"])
    rates, packet_counts = values.astype(np.float64)

    power_w = np.take(config.powers_w, read_device_layers(config) if config.power_pool_w else level)
    bandwidth_hz = config.subchannel_bandwidth_hz
    return Optimum(
        actions=actions,
        subchannels=tuple(subchannel.tolist()),
        power_w=tuple((power_w * transmits).tolist()),
        throughput_bps=float(rates.mean()) * bandwidth_hz,
        standard_error_bps=float(rates.std()) / math.sqrt(draw_count) * bandwidth_hz,
        spectral_efficiency_bps_hz=float(rates.mean()),
        delivery=float(packet_counts.mean()) / config.num_devices,
    )


def _select_subchannels(config: Config) -> tuple[Config, np.ndarray]:
    """Return the config reduced to the `num_devices` least noisy sub-channels, and their indices.

    The devices cannot occupy more, and less noise never lowers a rate. A fading `Sampler` can
    distinguish all sub-channels, so it prevents the reduction. So does channel estimation with
    unequal noise, where the noise affects the SIC order.
    """
    noise_affects_order = config.pilot_length and len(set(config.noise_w)) > 1
    if (
        isinstance(config.fading, Sampler)
        or noise_affects_order
        or config.num_subchannels <= config.num_devices
    ):
        return config, np.arange(config.num_subchannels)
    noise_dbm = np.broadcast_to(config.noise_dbm, config.num_subchannels)
    indices = np.sort(np.argsort(noise_dbm, kind="stable")[: config.num_devices])
    return config.replace(num_subchannels=len(indices), noise_dbm=noise_dbm[indices]), indices
