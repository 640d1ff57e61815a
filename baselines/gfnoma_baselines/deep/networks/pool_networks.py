"""Action-value networks that select a power pool one layer at a time."""

import math

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.mlp import StackedMLP
from gfnoma_baselines.deep.networks.q_networks import make_dueling_head
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_env import Config


class PoolNetworks(nn.Module):
    """One Q-network per layer over levels and, if they are learned, one per device over resources.

    A pool is a row of `ranks[pools, layers]`: each layer's position in the sorted
    `power_levels_w`. Layer k's network reads the ranks of layers 0 to k − 1, and a device's
    network reads the whole pool. Ranks have a thermometer encoding, so that a network generalises
    between adjacent levels.

    Args:
        config: The environment settings.
        settings: Provides `hidden_sizes`, `dueling` and `learn_subchannels`.
        generator: Samples the initial weights.
    """

    encodings: Tensor
    prefix_masks: Tensor
    level_head: Tensor
    resource_head: Tensor

    def __init__(self, config: Config, settings: ValueSettings, generator: torch.Generator) -> None:
        super().__init__()
        num_layers, num_levels = config.num_layers, config.num_levels
        self.num_layers, self.num_agents = num_layers, config.num_agents
        buffers = {
            "encodings": (2 * torch.ones(num_levels, num_levels).tril() - 1)
            * math.sqrt(2 / num_levels),
            "prefix_masks": torch.ones(num_layers, num_layers).tril(-1)[:, None, :, None],
            "level_head": make_dueling_head(num_levels, settings.dueling),
            "resource_head": make_dueling_head(config.num_resources, settings.dueling),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        sizes = (num_layers * num_levels, *settings.hidden_sizes)
        self.level_networks = StackedMLP(num_layers, (*sizes, len(self.level_head)), generator, 0.0)
        self.resource_networks = None
        if settings.learn_subchannels:
            sizes = (*sizes[:2], len(self.resource_head))
            self.resource_networks = StackedMLP(config.num_agents, sizes, generator, 0.1)

    def compute_level_q_values(self, ranks: Tensor) -> Tensor:
        """Return each layer's Q-values `[layers, pools, levels]`, given the layers before it."""
        prefixes = (self.encodings[ranks] * self.prefix_masks).flatten(2)
        return self.level_networks(prefixes) @ self.level_head

    def compute_resource_q_values(self, ranks: Tensor) -> Tensor:
        """Return each device's Q-values `[devices, pools, resources]`."""
        assert self.resource_networks is not None
        pools = self.encodings[ranks].flatten(1).expand(self.num_agents, -1, -1)
        return self.resource_networks(pools) @ self.resource_head

    @torch.no_grad()
    def select_ranks(self, noise: Tensor) -> Tensor:
        """Select each layer's rank in turn, by its Q-values plus `noise[layers, pools, levels]`."""
        prefixes, ranks = torch.zeros_like(noise).transpose(0, 1).contiguous(), []
        for layer, layer_noise in enumerate(noise):
            values = prefixes.flatten(1)
            for depth, (weight, bias) in enumerate(self.level_networks.layers):
                values = torch.addmm(bias[layer], values.relu() if depth else values, weight[layer])
            ranks.append(torch.addmm(layer_noise, values, self.level_head).argmax(-1))
            prefixes[:, layer] = self.encodings[ranks[-1]]
        return torch.stack(ranks, 1)
