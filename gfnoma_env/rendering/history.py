"""The recently rendered slots of a cell, which show how devices settle into resources."""

from typing import NamedTuple

import numpy as np

from gfnoma_env.rendering.scene import Scene
from gfnoma_env.spaces.actions import SILENT

HISTORY_SLOTS = 48


class History(NamedTuple):
    """Arrays `[agents, HISTORY_SLOTS]`. The last column is `slot`.

    Attributes:
        slot: The number of slots of the episode that have been simulated.
        resource: Each transmission's resource; `SILENT` also in slots that were not rendered.
        decoded: Whether it was decoded.
    """

    slot: int
    resource: np.ndarray
    decoded: np.ndarray


def extend_history(history: History | None, scene: Scene) -> History:
    """Return `history` advanced to `scene`. A scene with an earlier slot starts a new history."""
    shape = len(scene.resource), HISTORY_SLOTS
    resource, decoded = np.full(shape, SILENT), np.zeros(shape, bool)
    if history is not None and 0 <= (shift := scene.slot - history.slot) < HISTORY_SLOTS:
        resource[:, : HISTORY_SLOTS - shift] = history.resource[:, shift:]
        decoded[:, : HISTORY_SLOTS - shift] = history.decoded[:, shift:]
    resource[:, -1], decoded[:, -1] = scene.resource, scene.decoded
    return History(scene.slot, resource, decoded)
