"""The optimiser of every deep learner."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """Torch's functional fused Adam, with its state in buffers so that checkpoints include it.

    The update is element-wise, so the networks of a stack stay independent.

    Args:
        parameters: The tensors to optimise, already on their device.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__()
        self._optimised = parameters
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [parameter.new_zeros(()) for parameter in parameters]
        for index in range(len(parameters)):
            self.register_buffer(f"mean_{index}", self._means[index])
            self.register_buffer(f"square_{index}", self._squares[index])
            self.register_buffer(f"steps_{index}", self._steps[index])

    def step(self, loss: Tensor, learning_rate: float | Tensor) -> None:
        """Differentiate the scalar `loss`, and update the parameters."""
        gradients = torch.autograd.grad(loss, self._optimised)
        with torch.no_grad():
            adam(
                self._optimised,
                [gradient.contiguous() for gradient in gradients],
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                lr=learning_rate,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )
