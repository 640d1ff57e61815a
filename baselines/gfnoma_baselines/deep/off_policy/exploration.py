"""Boltzmann and ε-greedy exploration, as functions of pre-sampled random numbers."""

import torch
from torch import Tensor

NUM_NOISE_OFFSETS = 1 << 16


def sample_gumbel_table(size: int, generator: torch.Generator) -> Tensor:
    """Return Gumbel noise `[1, size + NUM_NOISE_OFFSETS]`, read at a random offset per step.

    New Gumbel noise in each step would take about as long as the rest of a `ddqn` step.
    """
    return sample_gumbel_noise((1, size + NUM_NOISE_OFFSETS), generator)


def sample_gumbel_noise(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Return standard Gumbel samples g. The argmax of Q + τ·g has probability ∝ exp(Q/τ)."""
    return -(-torch.rand(shape, generator=generator).clamp_(min=1e-12).log()).log()


class GumbelNoise:
    """Reads each step's noise `[seeds × agents, cells, width]` from the seeds' tables.

    Args:
        tables: One `sample_gumbel_table` row per seed.
        shape: The shape of one step's noise.
    """

    def __init__(self, tables: Tensor, shape: tuple[int, int, int]) -> None:
        self.tables, self._shape, self._transposed = tables, shape, None
        if tables.is_cpu and len(tables) == 1:
            # Entry [i, j] is table[j × width + i], so any offset is a view with contiguous cells.
            width = shape[-1]
            padded = torch.nn.functional.pad(tables[0], (0, 2 * width))
            self._transposed = padded.unfold(0, 2 * width, width).T.contiguous()

    def read(self, offsets: Tensor) -> Tensor:
        """Return the noise that starts at the index `offsets[seeds]` of each table."""
        num_agents, num_cells, width = self._shape
        if self._transposed is None:
            size = num_agents * num_cells * width // len(self.tables)
            indices = offsets[:, None] + torch.arange(size, device=self.tables.device)
            return self.tables.gather(1, indices).view(self._shape)
        column, row = divmod(int(offsets), width)
        stride = self._transposed.stride(0)
        return self._transposed.as_strided(
            self._shape, (num_cells, 1, stride), row * stride + column
        )


def apply_epsilon_greedy(
    actions: Tensor, num_actions: int, epsilon: float | Tensor, uniforms: Tensor
) -> Tensor:
    """Replace each action by a uniformly random one with probability `epsilon` (eq. 24).

    `uniforms` are U[0, 1) samples with the shape of `actions`.
    """
    # Given u < ε, u/ε is uniform, so the same sample also selects the random action.
    random_actions = (uniforms * (num_actions / (epsilon + 1e-30))).clamp_(max=num_actions - 1)
    return torch.where(uniforms < epsilon, random_actions.long(), actions)
