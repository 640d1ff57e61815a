"""Stacks of multilayer perceptrons, evaluated with batched matrix products."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.custom import NetworkFactory, StackedModules
from gfnoma_baselines.deep.networks.preprocessing import ObservationPreprocessor
from gfnoma_env import Config, InputError
from gfnoma_env.spaces.observations import count_observation_features

MAX_PARAMETERS = 250_000_000


class StackedMLP(nn.Module):
    """Independent ReLU networks that map `[networks, batch, in]` to `[networks, batch, out]`.

    Args:
        num_networks: The number of networks.
        sizes: The widths of the input, the hidden layers and the output.
        generator: Samples the initial weights, from the distribution of `torch.nn.Linear`.
        output_gain: Scales the initial weights of the output layer.
        network: Builds a user's module, which replaces the hidden layers.

    Attributes:
        num_hidden: The width of the result of `compute_hidden`.

    Raises:
        InputError: If the stack has more than `MAX_PARAMETERS` parameters.
    """

    def __init__(
        self,
        num_networks: int,
        sizes: Sequence[int],
        generator: torch.Generator,
        output_gain: float = 1.0,
        network: NetworkFactory | None = None,
    ) -> None:
        super().__init__()
        self.custom = None
        if network is not None:
            self.custom = StackedModules(network, num_networks, sizes[0], generator, MAX_PARAMETERS)
            sizes = (self.custom.num_outputs, sizes[-1])
        self.num_hidden = sizes[-2]
        shapes = list(itertools.pairwise(sizes))
        total = num_networks * sum((fan_in + 1) * fan_out for fan_in, fan_out in shapes)
        if total > MAX_PARAMETERS:
            raise InputError(
                f"{num_networks:,} networks with layers {tuple(sizes)} have {total:,} parameters, "
                f"over the limit of {MAX_PARAMETERS:,}. Set share_parameters or lower hidden_sizes."
            )
        self.layers: list[tuple[Tensor, Tensor]] = []
        for index, (fan_in, fan_out) in enumerate(shapes):
            bound = (output_gain if index == len(shapes) - 1 else 1) / math.sqrt(fan_in)
            weight, bias = (
                nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))
                for shape in ((num_networks, fan_in, fan_out), (num_networks, 1, fan_out))
            )
            self.register_parameter(f"weight_{index}", weight)
            self.register_parameter(f"bias_{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, inputs: Tensor) -> Tensor:
        weight, bias = self.get_output_layer()
        return torch.baddbmm(bias, self.compute_hidden(inputs), weight)

    def compute_transposed(self, inputs: Tensor) -> Tensor:
        """Return the outputs as `[networks, out, batch]`, which torch vectorises over the batch."""
        weight, bias = self.get_output_layer()
        return torch.baddbmm(bias.mT, weight.mT, self.compute_hidden(inputs).mT)

    def compute_hidden(self, inputs: Tensor) -> Tensor:
        """Return the activations of the last hidden layer, `[networks, batch, units]`."""
        if self.custom is not None:
            return self.custom(inputs)
        for weight, bias in self.layers[:-1]:
            inputs = torch.baddbmm(bias, inputs, weight).relu_()
        return inputs

    def get_output_layer(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the output layer."""
        return self.layers[-1]


class AgentNetworks(StackedMLP):
    """Maps observations `[agents, batch, features]` to `[agents, batch, num_outputs]`.

    Args:
        config: The environment settings.
        hidden_sizes: The widths of the hidden layers.
        num_outputs: The width of the output layer.
        shared: Whether the agents of a seed share one network.
        generator: Samples the initial weights.
        output_gain: Scales the initial weights of the output layer.
        preprocessor: Without one, the networks read raw observations, plus the agent index if
            `shared` is set and `observation="rates"`.
        num_seeds: The number of seeds in a `SeedStack`.
        network: Builds a user's module, which replaces the hidden layers.
    """

    def __init__(
        self,
        config: Config,
        hidden_sizes: Sequence[int],
        num_outputs: int,
        shared: bool,
        generator: torch.Generator,
        output_gain: float = 1.0,
        preprocessor: ObservationPreprocessor | None = None,
        num_seeds: int = 1,
        network: NetworkFactory | None = None,
    ) -> None:
        if preprocessor is None and shared and config.observation == "rates":
            preprocessor = ObservationPreprocessor(config, shared, False, num_seeds)
        num_inputs = preprocessor.num_inputs if preprocessor else count_observation_features(config)
        num_networks = num_seeds * (1 if shared else config.num_agents)
        sizes = (num_inputs, *hidden_sizes, num_outputs)
        super().__init__(num_networks, sizes, generator, output_gain, network)
        self.shared, self.num_inputs, self.num_seeds = shared, num_inputs, num_seeds
        self.inputs = preprocessor  # The attribute's name is a key in stored weights.

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = super().forward(self.preprocess(inputs))
        return outputs.view(*inputs.shape[:2], -1) if self.shared else outputs

    def preprocess(self, observations: Tensor) -> Tensor:
        """Return features `[networks, batch, columns]`. Sharing merges agents into the batch."""
        features = self.inputs(observations) if self.inputs else observations
        return features.reshape(self.num_seeds, -1, features.shape[-1]) if self.shared else features

    def compute_hidden(self, inputs: Tensor) -> Tensor:
        return super().compute_hidden(inputs[..., : self.num_inputs] if self.inputs else inputs)
