"""The combinatorics of the search: subsets of devices, their power levels, and the best partition.

Interchangeable devices form a class, and a subset is a count from each class. Its index is those
counts as a mixed-radix number, so the index of a set difference is the difference of the indices.
A group is a subset with a power level for each member.
"""

import math
from collections import Counter

import numpy as np

from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.config.constants import TOLERANCE
from gfnoma_env.config.hooks import Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import NoOptimumError
from gfnoma_env.spaces.actions import get_idle_action, join_actions

ABSENT = -1
"""The level of a device that is not in a group."""

MAX_SPLITS = 5_000_000
MAX_GROUP_ENTRIES = 1 << 26


def _make_size_error(size: str) -> NoOptimumError:
    return NoOptimumError(
        f"The search for the optimum is too large: it has {size}. Use fewer devices, layers, "
        "sub-channels, distinct distances or power levels, or a lower max_subchannel_power_w."
    )


def read_device_layers(config: Config) -> np.ndarray:
    """Return each device's layer `[devices]`, in a cell where it is constant."""
    env = BatchEnv(config)
    env.reset(0)
    return env.situation().layer[0]


class Subsets:
    """Every distinct subset of a cell's devices, and every split of a subset into two.

    Attributes:
        num_subsets: The number of subsets. The last one contains all devices.
        num_splits: The number of pairs of a subset and a part of it.
        classes: The device indices of each class.
        layer: Each device's layer.
        members: Boolean `[subsets, devices]`. A subset contains the first devices of each class.
        distinct_subchannels: One sub-channel of each type; those of one type are interchangeable.
        subchannel_types: The type index of each sub-channel that the devices could occupy.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        # A fading Sampler can distinguish every device and every sub-channel.
        has_sampler = isinstance(config.fading, Sampler)
        keys = range(config.num_devices) if has_sampler else config.distances_m
        keys = keys or config.home_layers
        assert keys is not None
        class_sizes = Counter(keys)
        self.num_splits = math.prod(math.comb(n + 2, 2) for n in list(class_sizes.values())[:64])
        if self.num_splits > MAX_SPLITS:
            raise _make_size_error(f"over {MAX_SPLITS:,} splits of subsets of the devices")
        self.classes = [np.flatnonzero(np.equal(keys, key)) for key in class_sizes]
        self.num_subsets = math.prod(len(devices) + 1 for devices in self.classes)

        subchannel_keys = range(config.num_subchannels) if has_sampler else config.noise_w
        _, first_indices, types = np.unique(subchannel_keys, return_index=True, return_inverse=True)
        self.distinct_subchannels, type_count = first_indices, len(first_indices)
        self.subchannel_types = {
            int(subchannel): type_index
            for type_index in range(type_count)
            for subchannel in np.flatnonzero(types == type_index)[: config.num_devices]
        }
        if max(self.num_splits, 1000) * len(self.subchannel_types) * type_count > 20 * MAX_SPLITS:
            size = f"{self.num_splits:,} splits on {len(self.subchannel_types):,} sub-channels"
            raise _make_size_error(size)
        self._enumerate_splits()
        self.layer = read_device_layers(config)

    def _enumerate_splits(self) -> None:
        self.members = np.zeros((self.num_subsets, self.config.num_devices), bool)
        self._device_stride = np.zeros(self.config.num_devices, np.int64)
        union = part = np.zeros(1, np.int64)
        stride = 1
        for devices in self.classes:
            radix = len(devices) + 1
            member_count = np.arange(self.num_subsets) // stride % radix
            self.members[:, devices] = np.arange(len(devices)) < member_count[:, None]
            self._device_stride[devices] = stride
            union_count, part_count = np.tril_indices(radix)
            union = np.add.outer(union_count * stride, union).ravel()
            part = np.add.outer(part_count * stride, part).ravel()
            stride *= radix
        order = np.argsort(union, kind="stable")
        self._part, self._complement = part[order], (union - part)[order]
        self._split_offsets = np.searchsorted(union[order], np.arange(self.num_subsets + 1))

    def enumerate_groups(
        self, max_entries: int = MAX_GROUP_ENTRIES
    ) -> tuple[np.ndarray, np.ndarray]:
        """Enumerate the distinct groups that can be decoded on one sub-channel.

        Returns:
            The subset indices `[groups]` and the levels `[groups, devices]`.

        Raises:
            NoOptimumError: If the levels would have more than `max_entries` entries.
        """
        config, pool_w = self.config, self.config.power_pool_w
        max_power_w = (config.max_subchannel_power_w or math.inf) * (1 + TOLERANCE)
        max_groups = max_entries // config.num_devices
        levels = np.full((1, config.num_devices), ABSENT, np.int16)
        subset, total_power_w = np.zeros(1, np.int64), np.zeros(1)
        for devices in self.classes:
            powers_w = np.array([pool_w[self.layer[devices[0]]]] if pool_w else config.powers_w)
            for position, device in enumerate(devices):
                can_join = subset == 0 if config.access == "collision" else True
                # Levels are non-increasing within a class, so each multiset occurs once.
                max_level = levels[:, devices[position - 1]] if position else len(powers_w)
                parents, group_count = [], len(subset)
                for level, power_w in enumerate(powers_w):
                    is_feasible = (level <= max_level) & (total_power_w + power_w <= max_power_w)
                    parents.append(np.flatnonzero(can_join & is_feasible))
                    group_count += len(parents[-1])
                    if group_count > max_groups:
                        raise _make_size_error(f"over {max_groups:,} groups per sub-channel")
                parent = np.concatenate(parents)
                if not len(parent):
                    break
                new_level = np.repeat(np.arange(len(powers_w)), list(map(len, parents)))
                levels = np.concatenate([levels, levels[parent]])
                levels[len(subset) :, device] = new_level
                new_power_w = total_power_w[parent] + powers_w[new_level]
                total_power_w = np.concatenate([total_power_w, new_power_w])
                subset = np.concatenate([subset, subset[parent] + self._device_stride[device]])
        return subset[1:], levels[1:]

    def compute_best_totals(self, values: np.ndarray, types: list[int]) -> list[np.ndarray]:
        """Return each subset's maximum total value on the first 0, 1, 2, ... sub-channels.

        Args:
            values: `[types, subsets, ...]`, the value of a subset that occupies one sub-channel.
                Further axes are independent problems.
            types: The type index of each sub-channel.
        """
        totals = [np.full(values.shape[1:], 0.0 if self.config.allow_idle else -np.inf)]
        totals[0][0] = 0.0
        for type_index in types:
            split_totals = totals[-1][self._complement] + values[type_index][self._part]
            totals.append(np.maximum.reduceat(split_totals, self._split_offsets[:-1]))
        return totals

    def find_best_partition(self, values: np.ndarray) -> dict[int, int]:
        """Return each sub-channel's subset in the best partition. Unassigned devices are idle."""
        types = self.subchannel_types
        totals = self.compute_best_totals(values, list(types.values()))
        remaining, partition = self.num_subsets - 1, {}
        for subchannel, previous_totals in reversed(list(zip(types, totals[:-1], strict=True))):
            parts = self._part[self._split_offsets[remaining] : self._split_offsets[remaining + 1]]
            split_totals = previous_totals[remaining - parts] + values[types[subchannel], parts]
            partition[subchannel] = int(parts[split_totals.argmax()])
            remaining -= partition[subchannel]
        return partition

    def compute_complement_totals(self, values: np.ndarray) -> np.ndarray:
        """Return `[types, subsets]`: the best total of the other devices on other sub-channels."""
        totals = np.empty_like(values)
        for type_index in range(len(values)):
            other_types = list(self.subchannel_types.values())
            other_types.remove(type_index)
            totals[type_index] = self.compute_best_totals(values, other_types)[-1][::-1]
        return totals

    def make_joint_action(self, subchannel_levels: dict[int, np.ndarray]) -> np.ndarray:
        """Return the actions `[devices]`, given the levels of the group on each sub-channel."""
        actions = np.full(self.config.num_devices, get_idle_action(self.config))
        for devices in self.classes:
            class_actions = [
                join_actions(self.config, subchannel, level)
                for subchannel, levels in sorted(subchannel_levels.items())
                for level in levels[devices][levels[devices] != ABSENT].tolist()
            ]
            actions[devices[: len(class_actions)]] = class_actions
        return actions
