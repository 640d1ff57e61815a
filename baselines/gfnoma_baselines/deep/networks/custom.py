"""A user's torch module in place of the hidden layers of a network stack."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gfnoma_env import InputError

NetworkFactory = Callable[[int], nn.Module]
"""Takes the input width, and returns a module that maps `[batch, inputs]` to `[batch, width]`."""

_PROBE_BATCH_SIZE = 3


class StackedModules(nn.ModuleList):
    """Instances of a user's module that map `[networks, batch, in]` to `[networks, batch, width]`.

    Args:
        network: Builds one instance. Torch's global generator is seeded during the call, and
            restored afterwards.
        num_networks: The number of instances.
        num_inputs: The width of the input.
        generator: Determines the initial weights.
        max_parameters: The limit on the parameters of all instances.

    Attributes:
        num_outputs: The width of the output.

    Raises:
        InputError: If `network` does not return a new, deterministic, row-wise module.
    """

    def __init__(
        self,
        network: NetworkFactory,
        num_networks: int,
        num_inputs: int,
        generator: torch.Generator,
        max_parameters: int,
    ) -> None:
        super().__init__()
        seed = int(torch.randint(1 << 62, (), generator=generator))
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            for _ in range(num_networks):
                module = _build_module(network, num_inputs)
                if not self:
                    self.num_outputs = _validate_module(module, network, num_inputs)
                    total = num_networks * sum(each.numel() for each in module.parameters())
                    if total > max_parameters:
                        raise InputError(
                            f"{num_networks:,} instances of network have {total:,} parameters, "
                            f"over the limit of {max_parameters:,}. Set share_parameters."
                        )
                self.append(module)

    def forward(self, inputs: Tensor) -> Tensor:
        # The clone protects the caller's tensor from in-place layers.
        return torch.stack([module(x.clone()) for module, x in zip(self, inputs, strict=True)])


def _build_module(network: NetworkFactory, num_inputs: int) -> nn.Module:
    """Return a materialised module whose frozen parameters are buffers, which Adam skips."""
    try:
        module = network(num_inputs)
        if not isinstance(module, nn.Module):
            raise TypeError(f"it returned {type(module).__name__}")
        module(torch.zeros(_PROBE_BATCH_SIZE, num_inputs))
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"network({num_inputs}) must return a torch.nn.Module that accepts float32 inputs "
            f"[batch, {num_inputs}]: {error}"
        ) from error
    for child in module.modules():
        for name, parameter in list(child.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(child, name)
                child.register_buffer(name, parameter.detach().clone())
    return module


def _validate_module(module: nn.Module, network: NetworkFactory, num_inputs: int) -> int:
    """Check that `module` meets the contract of `NetworkFactory`, and return its output width."""
    inputs = torch.randn(_PROBE_BATCH_SIZE, num_inputs)
    outputs = module(inputs.clone())
    is_tensor = isinstance(outputs, Tensor)
    if not (is_tensor and outputs.shape[:-1] == (len(inputs),) and outputs.dtype == inputs.dtype):
        actual = f"{outputs.dtype} {list(outputs.shape)}" if is_tensor else type(outputs).__name__
        raise InputError(
            f"network must map inputs {list(inputs.shape)} to one float32 tensor "
            f"[{len(inputs)}, width], got {actual}."
        )
    parameters = dict(module.named_parameters())
    if parameters:
        total = outputs.sum() + torch.zeros((), requires_grad=True)
        gradients = torch.autograd.grad(total, list(parameters.values()), allow_unused=True)
        for name, gradient in zip(parameters, gradients, strict=True):
            if gradient is None:
                raise InputError(f"The output of network does not depend on its parameter {name}.")
    other_inputs = torch.cat([inputs[:1], torch.randn(_PROBE_BATCH_SIZE - 1, num_inputs)])
    if not torch.allclose(module(other_inputs)[0], outputs[0], atol=1e-5):
        raise InputError(
            "The output of network for a row must depend only on that row. Remove dropout, batch "
            "normalisation and hidden state; recurrent=True adds a GRU."
        )
    second_ids = {id(each) for each in _build_module(network, num_inputs).parameters()}
    if any(id(each) in second_ids for each in parameters.values()):
        raise InputError("network must create new parameters in each call, but it reuses them.")
    return outputs.shape[1]
