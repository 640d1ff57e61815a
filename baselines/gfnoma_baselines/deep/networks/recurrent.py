"""Stacks of gated recurrent units, evaluated with batched matrix products."""

import math

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.mlp import StackedMLP


class StackedGRU(nn.Module):
    """Independent GRU cells with the equations of `torch.nn.GRUCell`.

    The module holds no hidden state: the caller passes it in, and zeroes it between episodes.
    Cho et al., "Learning Phrase Representations using RNN Encoder-Decoder for Statistical Machine
    Translation".

    Args:
        num_networks: The number of cells.
        input_size: The width of the input.
        hidden_size: The width of the hidden state, which is also the output.
        generator: Samples the initial weights.
        max_timescale_steps: The update gates' biases are initialised so that the units' time
            constants are log-uniform from 2 to this. Tallec and Ollivier, "Can Recurrent Neural
            Networks Warp Time?".
    """

    def __init__(
        self,
        num_networks: int,
        input_size: int,
        hidden_size: int,
        generator: torch.Generator,
        max_timescale_steps: float = 2.0,
    ) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        # The columns are the reset gate, the update gate and the candidate state.
        self.input_layer = StackedMLP(num_networks, (input_size, 3 * hidden_size), generator)
        self.hidden_layer = StackedMLP(num_networks, (hidden_size, 3 * hidden_size), generator)
        timescales = torch.logspace(1, math.log2(max_timescale_steps), hidden_size, base=2)
        with torch.no_grad():
            _, bias = self.input_layer.get_output_layer()
            bias[..., hidden_size : 2 * hidden_size] += (timescales - 1).log()

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        """Return the next `state[networks, batch, hidden]` for `inputs[networks, batch, in]`."""
        return self._update_state(self.input_layer.compute_transposed(inputs), state.mT).mT

    def unroll(self, inputs: Tensor, state: Tensor, is_successor: Tensor) -> Tensor:
        """Return the state after each row of `inputs`, `[networks, steps × sequences, hidden]`.

        Args:
            inputs: `[networks, steps × sequences, in]`.
            state: The state before the first step, `[networks, sequences, hidden]`.
            is_successor: `[steps, sequences]`. Where it is False, the step starts from zeros.
        """
        states = [state.mT.contiguous()]
        for step_inputs, mask in zip(inputs.chunk(len(is_successor), 1), is_successor, strict=True):
            projections = self.input_layer.compute_transposed(step_inputs)
            states.append(self._update_state(projections, states[-1] * mask))
        return torch.cat(states[1:], -1).mT

    def _update_state(self, projections: Tensor, state: Tensor) -> Tensor:
        """Apply one step. The batch axis is last, so that each gate is contiguous."""
        sizes = (2 * self.hidden_size, self.hidden_size)
        input_gates, input_candidate = projections.split_with_sizes(sizes, 1)
        hidden_projections = self.hidden_layer.compute_transposed(state.mT)
        hidden_gates, hidden_candidate = hidden_projections.split_with_sizes(sizes, 1)
        reset, update = (input_gates + hidden_gates).sigmoid_().chunk(2, 1)
        candidate = torch.addcmul(input_candidate, reset, hidden_candidate).tanh_()
        return torch.lerp(candidate, state, update)
