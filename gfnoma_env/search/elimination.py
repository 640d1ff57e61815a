"""Successive elimination among the groups of devices that could occupy one sub-channel."""

import itertools
import math

import numpy as np

from gfnoma_env.config.schema import Config
from gfnoma_env.errors import NoOptimumError
from gfnoma_env.search.monte_carlo import MonteCarloEvaluator, estimate_slot_cost
from gfnoma_env.search.partitions import ABSENT, MAX_GROUP_ENTRIES, Subsets

_ROUND_DRAWS = (32, 128, 512, 2048, 8192, 32768, 131072)
_MAX_ROUND_AGENT_SLOTS = 1 << 28
_BOUND_DRAWS, _INCUMBENT_DRAWS = 1024, 16384
_STANDARD_ERRORS = 4.0
# A decoding failure of probability p is absent from n draws with probability e^−pn, and then the
# standard error omits it. The margin covers one of probability 4/n that loses the entire rate.
_UNOBSERVED_FAILURES = 4.0
_ROUNDING_TOLERANCE = 1e-4
# The limits of `evaluate`'s default search. The unit of cost is one simulated agent-slot.
_LIMITED_GROUP_ENTRIES, _LIMITED_COST = 1 << 20, 1 << 28


class CostLimitError(Exception):
    """The next operation of a cost-limited search would exceed its limit."""


def _has_block_errors(config: Config) -> bool:
    return config.rate_model == "fixed" and config.blocklength is not None


def is_deterministic(config: Config) -> bool:
    """Return True if all slots of a search config are identical."""
    return (
        config.fading == "none" and config.distances_m is not None and not _has_block_errors(config)
    )


class SuccessiveElimination:
    """Finds the best group for each subproblem: one subset on one type of sub-channel.

    A group is eliminated if it is significantly worse than its subproblem's leader on common
    random numbers, or if no partition that contains it can reach the incumbent joint action.
    Values are in bit/s/Hz, or with `objective="delivery"` in packets. With `limit_cost`, any
    method can raise `CostLimitError`.
    """

    def __init__(
        self, subsets: Subsets, objective: str, seed: int, num_threads: int | None, limit_cost: bool
    ) -> None:
        self._subsets, self._config, self._objective = subsets, subsets.config, objective
        self._seed, self._num_threads, self._sample_ids = seed, num_threads, itertools.count(1)
        self._is_deterministic = is_deterministic(self._config)
        self._remaining_cost = _LIMITED_COST if limit_cost else math.inf
        type_count = len(subsets.distinct_subchannels)
        max_entries = _LIMITED_GROUP_ENTRIES if limit_cost else MAX_GROUP_ENTRIES
        try:
            subset, levels = subsets.enumerate_groups(max_entries // type_count)
        except NoOptimumError as error:
            raise (CostLimitError() if limit_cost else error) from None
        type_offsets = np.arange(type_count) * subsets.num_subsets
        self._subproblem = np.add.outer(type_offsets, subset).ravel()
        self._levels = np.tile(levels, (type_count, 1))

        # A subproblem without a feasible group has the value 0 at any power level.
        min_level = 0 if self._config.power_pool_w else np.argmin(self._config.power_levels_w)
        self._leader = np.tile(np.where(subsets.members, min_level, ABSENT), (type_count, 1))
        self._mean, self._capacity = np.zeros((2, len(self._leader)))
        feasible = np.unique(self._subproblem)
        self._capacity[feasible] = self._compute_capacity_bounds(feasible)
        self._upper_bound = self._capacity.copy()
        self._incumbent = 0.0

    def find_best_actions(self) -> np.ndarray:
        """Run all rounds and return the best joint action, `[devices]`."""
        config, subsets = self._config, self._subsets
        rounds = (1,) if self._is_deterministic else _ROUND_DRAWS
        # The best balanced partition eliminates most large groups without simulating them.
        balanced_size = math.ceil(config.num_devices / config.num_subchannels)
        sizes = subsets.members.sum(1)[self._subproblem % subsets.num_subsets]
        self._evaluate_groups(np.flatnonzero(sizes <= balanced_size), rounds[0])
        self._select_groups((self._upper_bound >= self._compute_thresholds())[self._subproblem])

        for draw_count, next_draw_count in itertools.zip_longest(rounds, rounds[1:]):
            upper_bound, gap = self._evaluate_groups(np.arange(len(self._levels)), draw_count)
            if next_draw_count is None:
                break
            is_active = (upper_bound >= self._compute_thresholds()[self._subproblem]) & (gap <= 0)
            max_groups = _MAX_ROUND_AGENT_SLOTS // (next_draw_count * config.num_devices)
            is_leader = (self._levels == self._leader[self._subproblem]).all(1)
            if np.count_nonzero(is_active & is_leader) > max_groups:
                break
            # Near-ties are never eliminated, so retain the leaders and then the smallest gaps.
            order = np.argsort(np.where(is_leader, -np.inf, gap)[is_active], kind="stable")
            self._select_groups(np.flatnonzero(is_active)[order[:max_groups]])
        return self._combine_leaders()

    def _add_cost(self, cost: int) -> None:
        self._remaining_cost -= cost
        if self._remaining_cost < 0:
            raise CostLimitError

    def _make_evaluator(self, draw_count: int, candidate_count: int) -> MonteCarloEvaluator:
        """Return an evaluator with a new sample, and account for `candidate_count` evaluations."""
        self._add_cost(draw_count * candidate_count * estimate_slot_cost(self._config))
        seed_key = self._seed, next(self._sample_ids)
        return MonteCarloEvaluator(self._config, draw_count, seed_key, self._num_threads)

    def _select_groups(self, groups: np.ndarray) -> None:
        self._subproblem, self._levels = self._subproblem[groups], self._levels[groups]

    def _compute_capacity_bounds(self, subproblems: np.ndarray) -> np.ndarray:
        """Return upper confidence bounds on the mean value of each subproblem's k devices.

        With d = min(k, antennas), the sum capacity log₂det(I + HHᴴ) is at most
        d·log₂(1 + total SNR / d). Packets at the fixed rate R also carry at most k·R. With block
        errors only that bound holds, since a packet is sometimes decoded above the capacity.

        At most k packets are decoded. Each has at least the rate R, so their number is also at
        most the sum rate over R.
        """
        config, subsets, bounds = self._config, self._subsets, np.zeros(len(subproblems))
        types, subset = np.divmod(subproblems, subsets.num_subsets)
        sizes = subsets.members.sum(1)[subset]
        max_rates = sizes * (config.min_rate_bps_hz if config.rate_model == "fixed" else math.inf)
        counts_packets = self._objective == "delivery"
        max_values = sizes if counts_packets else max_rates
        if _has_block_errors(config) or (counts_packets and not config.min_rate_bps_hz):
            return max_values + _ROUNDING_TOLERANCE
        self._add_cost(len(subproblems) * _BOUND_DRAWS)
        evaluator = self._make_evaluator(_BOUND_DRAWS, len(subsets.distinct_subchannels))
        for type_index, subchannel in enumerate(subsets.distinct_subchannels):
            snr, has_type = evaluator.compute_max_snr(subchannel), types == type_index
            rank = np.minimum(sizes[has_type], config.num_antennas)[:, None]
            capacity = rank * np.log2(1 + subsets.members[subset[has_type]] @ snr.T / rank)
            bounds[has_type] = capacity.mean(1) + _compute_error_margin(capacity)
        if counts_packets:
            bounds /= config.min_rate_bps_hz
        return np.minimum(bounds, max_values) + _ROUNDING_TOLERANCE

    def _evaluate_groups(
        self, groups: np.ndarray, draw_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate `groups` on a new sample, and update the leaders and bounds of subproblems.

        Returns:
            For each group, an upper bound on its value, and a lower bound on its gap to the
            previous leader, which is positive only if the group is significantly worse.
        """
        if not len(groups):
            return np.zeros(0), np.zeros(0)
        subproblem, levels = self._subproblem[groups], self._levels[groups]
        subproblems, row = np.unique(subproblem, return_inverse=True)
        evaluator = self._make_evaluator(draw_count, len(groups) + len(subproblems))
        subchannel = self._subsets.distinct_subchannels[subproblems // self._subsets.num_subsets]
        leader_actions = evaluator.make_group_actions(self._leader[subproblems], subchannel)
        leader_values = evaluator.compute_values(leader_actions, self._objective)
        mean, upper_bound, gap = np.empty((3, len(groups)))
        actions = evaluator.make_group_actions(levels, subchannel[row])
        for batch, (values,) in evaluator.iterate_values(actions, [self._objective]):
            differences = leader_values[row[batch]] - values
            mean[batch] = values.mean(1)
            upper_bound[batch] = mean[batch] + _compute_error_margin(values)
            gap[batch] = differences.mean(1) - _compute_error_margin(differences)
        packet_value = 1 if self._objective == "delivery" else self._config.min_rate_bps_hz
        max_loss = np.maximum(self._capacity[subproblem], packet_value)
        failure_margin = _UNOBSERVED_FAILURES * max_loss / draw_count
        margin = _ROUNDING_TOLERANCE if self._is_deterministic else failure_margin
        upper_bound, gap = upper_bound + margin, gap - margin

        order = np.lexsort((-mean, row))
        offsets = np.searchsorted(row[order], np.arange(len(subproblems)))
        best = order[offsets]
        max_upper_bound = np.maximum.reduceat(upper_bound[order], offsets)
        self._upper_bound[subproblems] = np.minimum(self._capacity[subproblems], max_upper_bound)
        self._leader[subproblems] = levels[best]
        self._mean[subproblems] = np.minimum(mean[best], self._upper_bound[subproblems])
        return upper_bound, gap

    def _compute_thresholds(self) -> np.ndarray:
        """Return the value each subproblem needs for a partition with it to match the incumbent."""
        subsets = self._subsets
        pass_count = len(subsets.subchannel_types) * (len(subsets.distinct_subchannels) + 1)
        self._add_cost(max(subsets.num_splits, 1000) * pass_count)
        evaluator = self._make_evaluator(_INCUMBENT_DRAWS, 1)
        values = evaluator.compute_values(self._combine_leaders()[None], self._objective)
        lower_bound = float(values.mean(dtype=np.float64) - _compute_error_margin(values)[0])
        self._incumbent = max(self._incumbent, lower_bound - _ROUNDING_TOLERANCE)
        upper_bounds = self._upper_bound.reshape(-1, subsets.num_subsets)
        return self._incumbent - subsets.compute_complement_totals(upper_bounds).ravel()

    def _combine_leaders(self) -> np.ndarray:
        """Return the joint action of the best partition into the current leaders."""
        subsets = self._subsets
        leaders = self._leader.reshape(-1, subsets.num_subsets, self._config.num_devices)
        partition = subsets.find_best_partition(self._mean.reshape(-1, subsets.num_subsets))
        return subsets.make_joint_action(
            {
                subchannel: leaders[subsets.subchannel_types[subchannel], subset]
                for subchannel, subset in partition.items()
            }
        )


def _compute_error_margin(samples: np.ndarray) -> np.ndarray:
    return _STANDARD_ERRORS * samples.std(1) / np.sqrt(samples.shape[1])
