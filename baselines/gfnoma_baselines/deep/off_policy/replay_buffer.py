"""Uniform experience replay."""

import numpy as np
import torch
from torch import Tensor, nn

from gfnoma_env import InputError

MAX_REPLAY_BYTES = 8 << 30


class ReplayBuffer(nn.Module):
    """A stack of ring buffers. A transition is one float32 row, so sampling is a single gather.

    Args:
        num_buffers: The number of ring buffers, usually one per agent.
        capacity: Transitions per buffer.
        widths: The number of columns of each field of a transition.
        device: The device of the storage.

    Raises:
        InputError: If the storage would exceed `MAX_REPLAY_BYTES`.
    """

    rows: Tensor
    added: Tensor

    def __init__(
        self,
        num_buffers: int,
        capacity: int,
        widths: tuple[int, ...],
        device: torch.device | None = None,
    ) -> None:
        super().__init__()
        size_bytes = 4 * num_buffers * capacity * sum(widths)
        if size_bytes > MAX_REPLAY_BYTES:
            raise InputError(
                f"replay_size={capacity:,} needs {size_bytes / 2**30:,.0f} GiB for {num_buffers:,} "
                f"agents, over the limit of {MAX_REPLAY_BYTES >> 30} GiB. Lower replay_size."
            )
        self.capacity, self.widths = capacity, list(widths)
        self.register_buffer("rows", torch.zeros(num_buffers, capacity, sum(widths), device=device))
        self.register_buffer("added", torch.tensor(0, device=device))
        self._row_offsets = np.arange(num_buffers)[:, None] * capacity

    def __len__(self) -> int:
        return min(int(self.added), self.capacity)

    def add(self, *fields: Tensor) -> None:
        """Append at most `capacity` transitions. Each field is `[buffers, transitions, width]`."""
        rows, size = self.rows, fields[0].shape[1]
        if rows.is_cpu and (start := int(self.added) % self.capacity) + size <= self.capacity:
            torch.cat(fields, dim=-1, out=rows[:, start : start + size])
        else:  # Wraps around, and does not read `added` on the host.
            indices = (self.added + torch.arange(size, device=rows.device)) % self.capacity
            rows.index_copy_(1, indices, torch.cat(fields, dim=-1))
        self.added.add_(size)

    def expand_sequences(
        self, starts: Tensor, num_steps: int, stride: int
    ) -> tuple[Tensor, Tensor]:
        """Return the indices of the sequences that begin at `starts[buffers, sequences]`.

        Sequences wrap from the newest transitions to the oldest, so that all are equally likely.

        Args:
            starts: Indices of stored transitions.
            num_steps: The length of a sequence.
            stride: The number of transitions in each `add`.

        Returns:
            The indices `[buffers, sequences, steps]`, and whether each transition directly follows
            the previous one of its sequence.
        """
        offsets = torch.arange(num_steps, device=starts.device) * stride
        indices = (starts[..., None] + offsets) % self.added.clamp(max=self.capacity)
        has_successor = (self.added - 1 - indices) % self.capacity >= stride
        return indices, has_successor.roll(1, -1) & (offsets > 0)

    def get_batch(self, indices: Tensor) -> tuple[Tensor, ...]:
        """Return the fields at `indices[buffers, batch]`, each `[buffers, batch, width]`."""
        if self.rows.is_cpu:
            rows = self.rows.flatten(0, 1).numpy()
            batch = torch.from_numpy(rows.take(indices.numpy() + self._row_offsets, 0))
        else:  # `index_select` would use a thread block for each short row.
            batch = self.rows.gather(1, indices[..., None].expand(-1, -1, sum(self.widths)))
        return batch.view(*indices.shape, -1).split_with_sizes(self.widths, dim=-1)
