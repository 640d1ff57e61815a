"""Learning signals with far less variance than a large team's reward."""

import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.networks.action_head import combine_blocks
from gfnoma_baselines.deep.networks.actor import Actor
from gfnoma_baselines.deep.networks.critics import build_regressor
from gfnoma_baselines.deep.networks.feedback import read_decoded_counts
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_baselines.deep.torch_utils import promote_for_scatter
from gfnoma_env import Config
from gfnoma_env.spaces.observations import observation_layout

_MOMENT_SMOOTHING = 0.02


class RunningMoments(nn.Module):
    """Exponential moving averages of the mean and covariance of `size` variables over batches."""

    sums: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(size + 1, size + 1, dtype=torch.float64))

    def update(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Add `samples[size, batch]`. Return the mean `[size]` and covariance `[size, size]`."""
        rows = nn.functional.pad(samples.double(), (0, 0, 0, 1), value=1)
        self.sums.lerp_(rows @ rows.T / rows.shape[1], _MOMENT_SMOOTHING)
        moments = self.sums[:-1] / self.sums[-1, -1]
        mean = moments[:, -1]
        return mean.float(), (moments[:, :-1] - mean.outer(mean)).float()

    def standardize(self, values: Tensor) -> Tensor:
        """Add `values`, samples of a single variable, and return their standard scores."""
        (mean,), ((variance,),) = self.update(values.reshape(1, -1))
        return (values - mean) / (variance.clamp(min=0) + 1e-6 * mean**2 + 1e-20).sqrt()


class DifferenceCredit(nn.Module):
    """The team's reward, minus an estimate of that reward had the device been idle.

    Both parts of the estimate are learned from what a device observes and the team's reward:

    - w, the reward per decoded packet, is the slope of a regression of the reward on the total of
      the broadcast `decoded_counts`.
    - A network predicts each sub-channel's count from the actor's inputs. It is trained on the
      sub-channels that the device did not use, so it predicts the count without the device.

    The estimate is w times the sum of the observed counts of the unused sub-channels and the
    predicted count of the used one. It is a control variate: if the prediction is accurate, its
    expectation does not depend on the device's action, whatever the reward function. Wolpert and
    Tumer, "Optimal Payoff Functions for Members of Collectives".

    Args:
        config: The environment settings.
        actor: The policy, whose features the network reads.
        settings: Provides `hidden_sizes` and `network`.
        generator: Samples the initial weights.
    """

    def __init__(
        self, config: Config, actor: Actor, settings: PPOSettings, generator: torch.Generator
    ) -> None:
        super().__init__()
        self._sizes = (config.num_subchannels, actor.inputs.num_feedback_features)
        self._count_columns = observation_layout(config)["decoded_counts"]
        start = actor.num_inputs + actor.inputs.num_gains
        self.block_columns = slice(start, start + self._sizes[1] * config.num_resources)
        self.network = build_regressor(actor, settings, sum(self._sizes), generator)
        self.moments = RunningMoments(2)

    def read_counts(self, observations: Tensor) -> Tensor:
        """Return the packets decoded on each sub-channel, along the last axis."""
        counts = read_decoded_counts(observations[..., self._count_columns])
        return counts.unflatten(-1, (self._sizes[0], -1)).sum(-1)

    def estimate_packet_value(self, rewards: Tensor, total_counts: Tensor) -> Tensor:
        """Add the samples `[batch]` to the regression, and return its slope w."""
        _, covariance = self.moments.update(torch.stack([total_counts, rewards]))
        return covariance[0, 1] / (covariance[0, 0] + 1e-6)

    def predict_counts(self, inputs: Tensor, blocks: Tensor) -> Tensor:
        """Return the expected counts without the device, `[networks, sub-channels, batch]`.

        Args:
            inputs: The result of `join_inputs`, `[networks, batch, columns]`.
            blocks: The `block_columns` of the actor's features, `[networks, batch, columns]`.
        """
        counts, weights = self.network.compute_transposed(inputs).split_with_sizes(self._sizes, 1)
        if not self._sizes[1]:
            return counts
        terms = combine_blocks(weights, blocks.mT.contiguous())
        return counts + terms.unflatten(1, (self._sizes[0], -1)).mean(2)

    def compute_loss(
        self, inputs: Tensor, blocks: Tensor, counts: Tensor, subchannels: Tensor
    ) -> Tensor:
        """Return the squared error of `predict_counts` on the sub-channels that were not used.

        Args:
            inputs: See `predict_counts`.
            blocks: See `predict_counts`.
            counts: The result of `read_counts`, `[1, samples, sub-channels]`.
            subchannels: Each device's sub-channel, or −1 if it was idle, `[agents, samples]`.
        """
        predictions = self.predict_counts(inputs, blocks).unflatten(2, (-1, counts.shape[1]))
        errors = predictions - counts.mT.contiguous()[:, :, None]
        indices = torch.arange(self._sizes[0], device=counts.device)[:, None, None]
        is_unused = subchannels.view(len(inputs), 1, *errors.shape[2:]) != indices
        return (errors * is_unused).square().mean()


def find_difference_credit_problem(config: Config) -> str | None:
    """Return the condition under which `config` does not support `DifferenceCredit`, or None."""
    if config.num_agents > config.num_devices:
        return "with primary users or jammers"
    if config.reward_sharing != "shared":
        return "with reward_sharing='individual'"
    if config.observation not in ("local", "feedback"):
        return "unless observation is 'local' or 'feedback'"
    return None


def compute_subchannel_credit(terms: Tensor, subchannels: Tensor, num_subchannels: int) -> Tensor:
    """Estimate each device's difference reward from the sub-channel that it transmitted on.

    Wolpert and Tumer, "Optimal Payoff Functions for Members of Collectives".

    Args:
        terms: Each device's term of the team reward, `[steps, agents, cells]`.
        subchannels: Each device's sub-channel, or −1 if it was idle, of the same shape.
        num_subchannels: The number of sub-channels.

    Returns:
        The sum of the terms on the device's sub-channel, minus the batch mean of that sum over
        sub-channels with one transmitter fewer. It is 0 for an idle device, and where the batch
        has no such sub-channel. The shape is that of `terms`.
    """
    num_steps, num_agents, num_cells = terms.shape
    transmits, indices = subchannels >= 0, subchannels.clamp(min=0)
    terms = promote_for_scatter(terms * transmits)
    sums = terms.new_zeros(num_steps, num_subchannels, num_cells).scatter_add_(1, indices, terms)
    loads = indices.new_zeros(sums.shape).scatter_add_(1, indices, transmits.long())
    flat_loads = loads.flatten()  # `bincount` would synchronise with a GPU to size its result.
    counts = loads.new_zeros(num_agents + 1)
    counts.scatter_add_(0, flat_loads, torch.ones_like(flat_loads))
    totals = terms.new_zeros(num_agents + 1).scatter_add_(0, flat_loads, sums.flatten())
    mean_by_load = totals / counts.clamp(min=1)
    reduced_loads = (loads - 1).clamp(min=0)
    has_baseline = (counts[reduced_loads] > 0) | (reduced_loads == 0)
    credit = torch.where(has_baseline, sums - mean_by_load[reduced_loads], 0)
    return credit.gather(1, indices).float() * transmits
