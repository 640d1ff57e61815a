"""Random partitions of a rollout into minibatches of samples, or of sequences."""

import torch
from torch import Tensor


def split_samples(
    batch: list[Tensor], count: int, generator: torch.Generator
) -> list[list[Tensor]]:
    """Shuffle the tensors of `batch` along axis 1, and split them into `count` minibatches."""
    if count == 1:
        return [batch]
    order = torch.randperm(batch[0].shape[1], generator=generator, device=batch[0].device)
    return [[field.index_select(1, chunk) for field in batch] for chunk in order.chunk(count)]


def sample_sequence_indices(
    shape: tuple[int, int, int], sequence_steps: int, count: int, generator: torch.Generator
) -> tuple[Tensor, ...]:
    """Cut a rollout into sequences, and split them at random into `count` minibatches.

    Args:
        shape: The rollout's `[agents, steps, cells]`. Without parameter sharing, agents is 1.
        sequence_steps: The length of a sequence, at most `steps`. If it does not divide `steps`,
            the last sequence overlaps the previous one.
        count: The number of minibatches.
        generator: Samples the partition.

    Returns:
        For each minibatch, indices `[sequence_steps, sequences]` into the flattened rollout.
    """
    num_agents, num_steps, num_cells = shape
    indices = torch.arange(num_agents * num_steps * num_cells, device=generator.device).view(shape)
    starts = [
        min(start, num_steps - sequence_steps) for start in range(0, num_steps, sequence_steps)
    ]
    sequences = torch.cat([indices[:, start : start + sequence_steps] for start in starts])
    sequences = sequences.transpose(0, 1).flatten(1)
    order = torch.randperm(sequences.shape[1], generator=generator, device=generator.device)
    return sequences.index_select(1, order).chunk(count, 1)
