"""TorchRL's `EnvBase` over a batch, with one group of agents for each role."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from gfnoma_env import validation
from gfnoma_env.adapters.view import INFO_FIELDS, Adapter, View
from gfnoma_env.base import validate_reset_options, validate_seed
from gfnoma_env.config.schema import Config

GROUPS = {"primary": "primaries", "device": "devices", "jammer": "jammers"}
"""Plural, because TorchRL's specs reserve the key `device`."""


class TorchRLEnv(Adapter, EnvBase):
    """An environment with `batch_size=[num_cells]`, laid out as TorchRL's VMAS wrapper is.

    The groups are `devices`, and where present `primaries` and `jammers`. Each holds
    `observation`, `action`, `reward` and `info`, with shape `[cells, agents, ...]`.
    The root holds `done`, `terminated` and `truncated`.

    Args:
        scenario: A scenario's name, or a `Config`.
        num_cells: The number of cells that step together.
        seed: The seed of the first reset, as for `set_seed` and `reset(seed=...)`.
        return_state: Adds the global `state` at the root, for centralised critics.
        device: The device of the returned tensors. The simulator runs on the CPU.
        **options: `learners`, `others`, `render_mode`, `num_threads` and fields of `Config`, as
            for `View`.

    Attributes:
        group_map: The names of the agents in each group.
    """

    def __init__(
        self,
        scenario: str | Config = "layered",
        num_cells: int = 1,
        *,
        seed: int | None = None,
        return_state: bool = False,
        device: torch.device | str = "cpu",
        **options: Any,
    ) -> None:
        view = View(scenario, num_cells, **options)
        super().__init__(device=device, batch_size=view.shape[:1])
        self.view = view
        self.return_state = validation.validate_bool("return_state", return_state)
        self.group_map: dict[str, list[str]] = {}
        self._group_slices: dict[str, slice] = {}
        for index, agent in enumerate(view.agents):
            group = GROUPS[agent.partition("_")[0]]
            members = self.group_map.setdefault(group, [])
            members.append(agent)
            self._group_slices[group] = slice(index + 1 - len(members), index + 1)
        self._make_specs()
        self._set_seed(seed)

    def _make_specs(self) -> None:
        batch, cells = self.view.batch, self.batch_size
        observations, actions, rewards = (
            Composite(shape=cells, device=self.device) for _ in range(3)
        )
        for group, agents in self.group_map.items():
            shape = (*cells, len(agents))
            info = {field: Unbounded((*shape, 1)) for field in INFO_FIELDS}
            observations[group] = Composite(
                observation=_make_bounded_spec(batch.observation_space, shape),
                info=Composite(info, shape=shape),
                shape=shape,
            )
            action = Categorical(self.config.num_actions, shape)
            actions[group] = Composite(action=action, shape=shape)
            rewards[group] = Composite(reward=Unbounded((*shape, 1)), shape=shape)
        if self.return_state:
            observations["state"] = _make_bounded_spec(batch.state_space, cells)
        self.observation_spec, self.action_spec, self.reward_spec = observations, actions, rewards
        flag = Categorical(2, (*cells, 1), dtype=torch.bool)
        flags = {key: flag.clone() for key in ("done", "terminated", "truncated")}
        self.done_spec = Composite(flags, shape=cells, device=self.device)

    def _set_seed(self, seed: int | None) -> None:
        self._next_seed = validate_seed("seed", seed)

    def _reset(
        self,
        tensordict: TensorDictBase | None = None,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> TensorDictBase:
        _validate_mask(tensordict, "_reset")
        validate_reset_options(kwargs)
        observations = self.view.reset(self._next_seed if seed is None else seed, options)
        self._next_seed = None
        infos = {field: np.zeros(self.view.shape, np.float32) for field in INFO_FIELDS}
        return self._make_tensordict({"observation": observations}, infos, truncated=False)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        _validate_mask(tensordict, "_step")
        actions = torch.cat([tensordict[group, "action"] for group in self._group_slices], dim=1)
        observations, rewards, truncated = self.view.step(actions.cpu().numpy(), self.view.shape)
        arrays = {"observation": observations, "reward": rewards[..., None]}
        return self._make_tensordict(arrays, self.view.get_infos(), truncated)

    def _make_tensordict(
        self, arrays: dict[str, np.ndarray], infos: dict[str, np.ndarray], truncated: bool
    ) -> TensorDictBase:
        cells, device = self.batch_size, self.device
        data: dict[str, Any] = {
            key: torch.full((*cells, 1), value, device=device)
            for key, value in (("done", truncated), ("terminated", False), ("truncated", truncated))
        }
        for group, agent_slice in self._group_slices.items():
            shape = (*cells, agent_slice.stop - agent_slice.start)
            fields = {key: _to_tensor(array[:, agent_slice]) for key, array in arrays.items()}
            info = {key: _to_tensor(array[:, agent_slice, None]) for key, array in infos.items()}
            data[group] = TensorDict(
                fields | {"info": TensorDict(info, shape, device)}, shape, device
            )
        if self.return_state:
            data["state"] = _to_tensor(self.view.batch.state())
        return TensorDict(data, cells, device)

    def render(self) -> np.ndarray | str | None:
        """Render the last slot of cell 0 in `render_mode`."""
        return self.view.render()

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Close the render window, if one is open."""
        self.view.close()
        super().close(raise_if_closed=raise_if_closed)


def _to_tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def _make_bounded_spec(space: Box, batch_shape: tuple[int, ...]) -> Bounded:
    shape = (*batch_shape, *space.shape)
    return Bounded(*(torch.tensor(bound).expand(shape) for bound in (space.low, space.high)), shape)


def _validate_mask(tensordict: TensorDictBase | None, key: str) -> None:
    mask = None if tensordict is None else tensordict.get(key, None)
    if mask is not None and not mask.all():
        raise validation.make_value_error(
            key, mask.flatten().tolist(), "all True: the cells step and reset together"
        )
