"""Per-resource features of the `"feedback"` observation, and a device's record of them."""

import torch
from torch import Tensor

from gfnoma_env import Config
from gfnoma_env.spaces.observations import observation_layout

_NUM_SIGNALS = 4
_SIGNAL_MEANS, _SIGNAL_DEVIATIONS = (0.0, 0.0, 1.0, 0.4), (0.3, 0.3, 0.8, 0.5)
_SLOT_SMOOTHING, _FRAME_SMOOTHING = 0.2, 0.3


def read_decoded_counts(scaled_counts: Tensor) -> Tensor:
    """Return the packet counts n for the observed `decoded_counts`, which are n / (n + 1)."""
    return scaled_counts / (1 - scaled_counts)


class FeedbackHistory:
    """Fixed linear filters of each resource's feedback. It holds no state: the caller passes it in.

    A resource has four signals per slot: the device's own success, its own failure, the number of
    other devices decoded, and the broadcast failure flag. A history is a tensor
    `[num_rows, agents, cells]`, which is zero before an episode's first observation. It begins with
    `num_blocks` blocks of one row per resource, and ends with `num_window_rows` rows.

    Args:
        config: The environment settings.
        recurrent: If False, the blocks are the last slot's signals, and the other arguments are
            ignored. If True, their exponential moving averages follow.
        frame_slots: If over 1, the next blocks are the signals `frame_slots` slots before the
            coming slot, and their moving averages over the slots of that phase.
        window_slots: The window holds each signal's mean over resources for this many slots.
    """

    def __init__(
        self, config: Config, recurrent: bool = False, frame_slots: int = 1, window_slots: int = 0
    ) -> None:
        self._layout, self._recurrent = observation_layout(config), recurrent
        frame_slots *= recurrent and frame_slots > 1
        self._signal_rows = rows = _NUM_SIGNALS * config.num_resources
        self.num_blocks = _NUM_SIGNALS * (1 + recurrent + 2 * bool(frame_slots))
        self.num_window_rows = _NUM_SIGNALS * window_slots * recurrent
        self._sizes = (rows, rows * recurrent, 2 * rows * frame_slots, self.num_window_rows)
        self.num_rows = sum(self._sizes)

    def advance(self, observations: Tensor, history: Tensor | None = None) -> Tensor:
        """Return `history` updated with `observations[agents, cells, features]`.

        A `history` of None is that of a new episode.
        """
        columns, rows = observations.permute(2, 0, 1).contiguous(), self._signal_rows
        used, counts, failures, decoded = (
            columns[self._layout[name]]
            for name in ("last_resource", "decoded_counts", "failures", "last_decoded")
        )
        successes = used * decoded
        other_counts = read_decoded_counts(counts) - successes
        signals = torch.cat([successes, used - successes, other_counts, failures])
        if not self._recurrent:
            return signals
        if history is None:
            history = signals.new_zeros(self.num_rows, *signals.shape[1:])
        _, averages, frame, window = history.split_with_sizes(self._sizes)
        parts = [signals, averages.lerp(signals, _SLOT_SMOOTHING)]
        if len(frame):  # A queue of (signals, averages), oldest first: the coming slot's phase.
            phase_averages = frame[rows : 2 * rows].lerp(signals, _FRAME_SMOOTHING)
            parts += [frame[2 * rows :], signals, phase_averages]
        if len(window):
            parts += [signals.unflatten(0, (_NUM_SIGNALS, -1)).mean(1), window[:-_NUM_SIGNALS]]
        return torch.cat(parts)

    def extract_features(self, history: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the summaries that are invariant to permutations of resources, and the blocks.

        Each is `[rows, agents, cells]`. The summaries are each block's total (own signals) or mean
        (broadcast signals), its value at the last resource used, and the window.
        """
        num_resources = self._signal_rows // _NUM_SIGNALS
        flat_blocks = history[: self.num_blocks * num_resources]
        summaries = [flat_blocks]
        if num_resources > 1:
            blocks = flat_blocks.unflatten(0, (-1, num_resources))
            totals = blocks.sum(1)
            totals.unflatten(0, (-1, _NUM_SIGNALS))[:, 2:].div_(num_resources)
            summaries = [totals, (blocks * (blocks[0] + blocks[1])).sum(1)]
        return [*summaries, history[self.num_rows - self.num_window_rows :]], flat_blocks

    def get_summary_statistics(self) -> tuple[Tensor, Tensor]:
        """Return the typical standard deviation and mean of each row of the summaries."""
        num_rows = self.num_blocks * (1 + (self._signal_rows > _NUM_SIGNALS)) + self.num_window_rows
        count = num_rows // _NUM_SIGNALS
        return torch.tensor(_SIGNAL_DEVIATIONS * count), torch.tensor(_SIGNAL_MEANS * count)
