"""Counting of the slots that every `BatchEnv` in this process simulates."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Self

ACTIVE_METERS: list["SlotMeter"] = []
"""A step only tests whether this list is empty, unless a meter is active."""

_LOCK = threading.Lock()
_IS_PAUSED = ContextVar("is_paused", default=False)


class SlotMeter:
    """A context manager that counts the slots of all threads, but not of other processes.

    Attributes:
        slot_count: The slots simulated in the `with` block, summed over cells.
    """

    def __init__(self) -> None:
        self.slot_count = 0

    def __enter__(self) -> Self:
        ACTIVE_METERS.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        ACTIVE_METERS.remove(self)


def record_slots(slot_count: int) -> None:
    """Add `slot_count` to every active meter, unless this thread has paused metering."""
    if not _IS_PAUSED.get():
        with _LOCK:
            for meter in ACTIVE_METERS:
                meter.slot_count += slot_count


@contextlib.contextmanager
def pause_metering() -> Iterator[None]:
    """Exclude this thread's slots from all meters. Other threads are still counted."""
    token = _IS_PAUSED.set(True)
    try:
        yield
    finally:
        _IS_PAUSED.reset(token)
