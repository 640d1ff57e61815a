"""Monte Carlo estimates of the values of fixed joint actions, on common random numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.config.hooks import Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.search.partitions import ABSENT
from gfnoma_env.spaces.actions import get_idle_action, join_actions

ADDITIVE_OBJECTIVES = {"throughput": "rate_bps", "delivery": "decoded"}
"""The objectives that are sums over devices, each with the `Outcome` field that it sums."""

_MAX_SLOTS_PER_CELL = 32
_MAX_BATCH_AGENTS = 1 << 15
_MAX_BATCH_LINKS = 1 << 22


def estimate_slot_cost(config: Config) -> int:
    """Return the cost of simulating one slot of one cell, in agent-slots."""
    # Observations, and the result of a fading Sampler, have entries for each sub-channel.
    subchannels_per_unit = 1 if isinstance(config.fading, Sampler) else 16
    return config.num_devices * (1 + config.num_subchannels // subchannels_per_unit)


class MonteCarloEvaluator:
    """A fixed sample of independent slots of a saturated cell in which devices may be idle.

    Args:
        config: The cell.
        draw_count: The number of slots, a power of two.
        seed_key: Integers that seed the sample. Different keys give independent samples.
        num_threads: The maximum number of simulator threads.
    """

    def __init__(
        self, config: Config, draw_count: int, seed_key: tuple[int, ...], num_threads: int | None
    ) -> None:
        self._slot_count = min(draw_count, _MAX_SLOTS_PER_CELL)
        self._cell_count = draw_count // self._slot_count
        self._config = config.replace(allow_idle=True, max_cycles=self._slot_count)
        self._seed = int(np.random.SeedSequence(seed_key).generate_state(1, np.uint64)[0])
        self._num_threads = num_threads

    def make_group_actions(self, levels: np.ndarray, subchannel: np.ndarray) -> np.ndarray:
        """Return actions `[groups, devices]` in which only the group transmits on `subchannel`."""
        actions = join_actions(self._config, subchannel.astype(np.int32)[:, None], levels)
        return np.where(levels == ABSENT, get_idle_action(self._config), actions)

    def iterate_values(
        self, actions: np.ndarray, objectives: Sequence[str]
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of `actions[candidates, devices]`, and values `[objectives, slice, draws]`.

        The value of "throughput" is the sum rate, in bit/s per hertz of one sub-channel. That of
        "delivery" is the number of decoded packets.
        """
        config, cell_count = self._config, self._cell_count
        max_agents = min(_MAX_BATCH_AGENTS, _MAX_BATCH_LINKS // config.num_subchannels)
        batch_size = max(max_agents // (cell_count * config.num_devices), 1)
        for start in range(0, len(actions), batch_size):
            candidates = slice(start, min(start + batch_size, len(actions)))
            cell_actions = np.repeat(actions[candidates].astype(np.int64), cell_count, axis=0)
            env = self._make_env(np.arange(len(cell_actions)) % cell_count)
            sums = np.empty((len(objectives), self._slot_count, len(cell_actions)), np.float32)
            for slot in range(self._slot_count):
                step = env.step(cell_actions)
                for objective, slot_sums in zip(objectives, sums[:, slot], strict=True):
                    terms = step.field(ADDITIVE_OBJECTIVES[objective])
                    np.einsum("cd->c", terms, out=slot_sums, dtype=np.float32)
                    if objective == "throughput":
                        slot_sums /= config.subchannel_bandwidth_hz
            shape = len(objectives), -1, cell_count * self._slot_count
            yield candidates, sums.swapaxes(1, 2).reshape(shape)

    def compute_values(self, actions: np.ndarray, objective: str = "throughput") -> np.ndarray:
        """Return the values `[candidates, draws]`, in the unit of `iterate_values`."""
        return np.concatenate(
            [values for _, (values,) in self.iterate_values(actions, [objective])]
        )

    def compute_max_snr(self, subchannel: int) -> np.ndarray:
        """Return the linear SNR `[draws, devices]` on `subchannel` at the maximum power."""
        config = self._config
        level = 0 if config.power_pool_w else int(np.argmax(config.power_levels_w))
        shape = self._cell_count, config.num_devices
        actions = np.full(shape, join_actions(config, subchannel, level))
        env = self._make_env(np.arange(self._cell_count))
        received_power_w = [
            env.step(actions).outcome.received_power_w.astype(np.float64)
            for _ in range(self._slot_count)
        ]
        return np.concatenate(received_power_w) / config.noise_w[subchannel]

    def _make_env(self, cell_ids: np.ndarray) -> BatchEnv:
        env = BatchEnv(
            self._config,
            len(cell_ids),
            num_threads=self._num_threads,
            copy=False,
            cell_ids=cell_ids,
        )
        env.reset(self._seed)
        return env
