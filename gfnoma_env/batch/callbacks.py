"""Calls to a user's functions around the compiled slot, and validation of their results."""

from typing import Any, cast

import numpy as np

from gfnoma_env import validation
from gfnoma_env.batch import receiver_hook, results
from gfnoma_env.config.hooks import Observer, Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import Outputs
from gfnoma_env.simulator.cpu.engine import CpuEngine
from gfnoma_env.simulator.engine import Engine
from gfnoma_env.simulator.jit import rng
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.slot import RESET
from gfnoma_env.simulator.stages import reward

_CALLBACK_SETTINGS = ("placement", "fading", "traffic", "receiver", "observation", "reward")
_REWARD_BOUNDS = (-1e30, 1e30)  # A cell's sum of such terms still fits float32.


def list_callback_settings(config: Config) -> list[str]:
    """Return the names of the settings that hold a user's function."""
    return [
        name for name in _CALLBACK_SETTINGS if not isinstance(getattr(config, name), str | None)
    ]


def count_callback_bytes(config: Config) -> int:
    """Return the bytes per agent of the functions' arguments and results."""
    counts = (config.fading, config.num_subchannels), (config.placement, 1), (config.traffic, 1)
    byte_count = sum(8 * (s.draws + 2) * count for s, count in counts if isinstance(s, Sampler))
    if isinstance(config.observation, Observer):
        byte_count += 32 * config.observation.space.shape[0]
    if config.receiver:
        byte_count += 64 + 32 * config.num_antennas
    outcome_bytes = buffers.count_bytes(buffers.get_output_specs(1, 0))
    return byte_count + 2 * outcome_bytes * bool(list_callback_settings(config))


def supply_positions(engine: Engine, distance_m: Any, path_gain: Any = None) -> None:
    """Set the next positions. In float64, a distance on a layer's edge is classified exactly."""
    config, shape = engine.config, engine.shape
    radius_m = config.cell_radius_m
    validate = validation.validate_callback_result
    distance_m = validate("placement (distances)", distance_m, shape, 1e-3, radius_m)
    if path_gain is None:
        path_gain = config.path_gain(distance_m)
    path_gain = validate("placement (path gains)", path_gain, shape, 0, 1e12)
    edges_m = config.layer_bounds_m[1:-1]
    positions = buffers.SuppliedPositions(
        distance_m, path_gain, np.searchsorted(edges_m, distance_m)
    )
    rows = np.array(positions, np.float32).reshape(len(positions), -1)
    engine.state.supplied[: len(rows)] = engine.xp.asarray(rows, device=engine.device)


class CallbackRunner:
    """Steps an engine whose config has user functions.

    A receiver needs the slot's channels, and traffic needs the next slot's positions. The kernel
    computes both, so it first runs a dry run, whose changes to the state are then discarded.

    Attributes:
        wraps_step: Whether `step` must be called in place of the engine's.
    """

    def __init__(self, engine: CpuEngine) -> None:
        self._engine, config = engine, engine.config
        self._reads_outcome = callable(config.reward) or isinstance(config.observation, Observer)
        self._has_traffic = isinstance(config.traffic, Sampler)
        self.wraps_step = self._reads_outcome or self._has_traffic or bool(config.receiver)
        # The streams are constant, and each attempt at a slot supplies its inputs again.
        inputs = ("streams", "supplied", "links" if isinstance(config.fading, Sampler) else "")
        self._backups = {
            name: np.empty_like(buffer)
            for name, buffer in engine.state._asdict().items()
            if self.wraps_step and buffer.size and name not in inputs
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._engine,)

    def save_state(self) -> None:
        """Back up the state, for `restore_state`."""
        for name, backup in self._backups.items():
            backup[...] = getattr(self._engine.state, name)

    def restore_state(self) -> None:
        """Return to the state that `save_state` saved."""
        for name, backup in self._backups.items():
            self._engine.write_state(name, backup)

    def reset(self, episode: int, outputs: Outputs) -> np.ndarray:
        """Begin an episode, and return the flat observations."""
        self.supply_channels(episode, RESET)
        self._engine.reset(episode, outputs)
        if self._has_traffic:
            self._supply_arrivals(episode, 0)
            self._engine.reset(episode, outputs)
        return self._observe(0, outputs[2], None)

    def step(
        self, episode: int, slot: int, actions: np.ndarray, outputs: Outputs, is_reused: bool
    ) -> np.ndarray | None:
        """Step after `save_state`. Return the flat observations, or None for an invalid action."""
        engine, config = self._engine, self._engine.config
        needs_dry_run = config.receiver or (self._has_traffic and not config.positions_last)
        if needs_dry_run and not engine.step(episode, slot, actions, outputs):
            return None
        if config.receiver:
            uniforms = self._sample_uniforms(episode, slot, rng.CUSTOM_RECEIVER, 1, 1)[:, :, 0, 0]
            receiver_hook.call_receiver(engine, outputs[0], uniforms)
        if self._has_traffic:
            self._supply_arrivals(episode, slot + 1)
        if needs_dry_run:
            self.restore_state()
        if not engine.step(episode, slot, actions, outputs):
            return None
        return self._finish_step(slot, outputs, is_reused) if self._reads_outcome else outputs[2]

    def _finish_step(self, slot: int, outputs: Outputs, is_reused: bool) -> np.ndarray:
        engine, (blocks, rewards, local) = self._engine, outputs
        read_only = tuple(block.copy() if is_reused else block.view() for block in blocks)
        for block in read_only:
            block.flags.writeable = False
        outcome = results.view_outcome_fields(read_only, engine.shape)
        if callable(engine.config.reward):
            self._store_terms(engine.config.reward(outcome), rewards.reshape(engine.shape))
            flat = buffers.view_outcome(blocks, slice(None))
            arguments = engine.parameters, flat.rate_bps, flat.power_w, rewards
            reward.distribute_custom_rewards(*arguments)(*arguments)
        return self._observe(slot + 1, local, outcome)

    def _supply_arrivals(self, episode: int, slot: int) -> None:
        engine, sampler = self._engine, cast(Sampler, self._engine.config.traffic)
        devices = np.s_[:, engine.config.roles["device"]]
        uniforms = self._sample_uniforms(episode, slot, rng.CUSTOM_TRAFFIC, 1, sampler.draws)
        distance_m = results.view_agents(engine).distance_m.reshape(engine.shape)[devices].copy()
        result = sampler.function(uniforms[devices][:, :, 0], slot, distance_m)
        supplied = buffers.view_supplied_packets((engine.state.supplied,), slice(None))
        supplied.arrived[:] = 1  # Primary users and jammers are saturated.
        supplied.arrived.reshape(engine.shape)[devices] = validation.validate_callback_flags(
            "traffic", result, distance_m.shape
        )

    def supply_channels(self, episode: int, slot: int) -> None:
        """Call the fading and placement samplers. A repeated call has the same effect."""
        engine, config = self._engine, self._engine.config
        if isinstance(config.fading, Sampler) and slot != RESET:
            shape = (*engine.shape, config.num_subchannels)
            uniforms = self._sample_uniforms(
                episode, slot, rng.FADING, shape[2], config.fading.draws
            )
            gains = config.fading.function(uniforms)
            gains = validation.validate_callback_result("fading", gains, shape, 0, 1e9)
            engine.state.links[buffers.LINK_GAIN] = gains.reshape(engine.size, -1).T
        redraws = config.distances_m is None and (slot == RESET or not config.positions_last)
        if isinstance(config.placement, Sampler) and redraws:
            uniforms = self._sample_uniforms(
                episode, slot + 1, rng.POSITION, 1, config.placement.draws
            )
            result = config.placement.function(uniforms[:, :, 0])
            has_gains = isinstance(result, tuple) and len(result) == 2
            supply_positions(engine, *(result if has_gains else [result]))

    def _sample_uniforms(
        self, episode: int, slot: int, purpose: int, count: int, draws: int
    ) -> np.ndarray:
        uniforms = np.empty((self._engine.size, count, draws))
        arguments = self._engine.state.streams, episode, slot, purpose, uniforms
        rng.fill_uniforms(*arguments)(*arguments)
        return uniforms.reshape(*self._engine.shape, count, draws)

    def _observe(self, slot: int, local: np.ndarray, outcome: Outcome | None) -> np.ndarray:
        engine, observer = self._engine, self._engine.config.observation
        if not isinstance(observer, Observer):
            return local
        outcome, space = outcome or results.make_silent_outcome(engine), observer.space
        situation = results.read_situation(engine, slot)
        values = np.asarray(observer.function(local.reshape(*engine.shape, -1), outcome, situation))
        if values.dtype.kind == "f":
            values = values.astype(np.float32)  # The bounds are float32, so round first.
        shape = (*engine.shape, *space.shape)
        validation.validate_callback_result("observation", values, shape, space.low, space.high)
        return np.array(values, np.float32, order="C").reshape(engine.size, -1)

    def _store_terms(self, result: object, terms: np.ndarray) -> None:
        """Store a reward function's result as one term per device."""
        values, config = np.asarray(result), self._engine.config
        validate = validation.validate_callback_result
        if values.ndim != 1:
            terms[:] = validate("reward", values, terms.shape, *_REWARD_BOUNDS)
            return
        if config.reward_sharing == "individual":
            raise InputError(
                "The reward function returned one value per cell, but reward_sharing='individual' "
                f"requires one term per agent, of shape {terms.shape}."
            )
        team_values = validate("reward", values, terms.shape[:1], *_REWARD_BOUNDS)
        terms[:] = 0
        terms[:, config.num_primary] = team_values
