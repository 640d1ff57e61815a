"""A run's metrics as TensorBoard event files."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from gfnoma_baselines.storage.locking import remove_if_empty
from gfnoma_env import InputError

DIRECTORY = "tensorboard"
# Event files grow during training, so they are recognised by this suffix and not by the manifest.
_SUFFIX = ".gfnoma-metrics"
_FLUSH_INTERVAL_S = 5

RowWriter = Callable[[Mapping[str, float]], None]


def require_tensorboard() -> None:
    """Raise `InputError` unless torch's `SummaryWriter` can be imported."""
    try:
        import torch.utils.tensorboard  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"tensorboard requires the package tensorboard ({error}). Install it with "
            'pip install "gfnoma-env[tensorboard]"'
        ) from error


@contextlib.contextmanager
def open_event_file(directory: Path, rows: Sequence[Mapping[str, float]]) -> Iterator[RowWriter]:
    """Replace the run's events in `directory` by `rows`, and yield a function that appends a row.

    Each metric is a scalar whose step is the row's `slots`. Rewriting all rows discards the events
    that an interrupted run wrote after its last checkpoint.
    """
    from torch.utils.tensorboard import SummaryWriter

    remove_events(directory)
    directory.mkdir(parents=True, exist_ok=True)
    # purge_step makes a running TensorBoard discard the events that it has already read.
    with SummaryWriter(
        str(directory), purge_step=0, flush_secs=_FLUSH_INTERVAL_S, filename_suffix=_SUFFIX
    ) as writer:

        def write_row(row: Mapping[str, float]) -> None:
            for name in (name for name in row if name != "slots"):
                writer.add_scalar(name, row[name], int(row["slots"]))

        for row in rows:
            write_row(row)
        yield write_row


def remove_events(directory: Path) -> None:
    """Remove the event files that this package wrote, and `directory` if that empties it."""
    for path in (paths := _list_event_files(directory)):
        path.unlink()
    if paths:
        remove_if_empty(directory)


def move_events(source: Path, target: Path) -> None:
    """Replace this package's event files in the directory `target` by those in `source`."""
    remove_events(target)
    for path in _list_event_files(source):
        target.mkdir(exist_ok=True)
        path.replace(target / path.name)
    remove_if_empty(source)


def _list_event_files(directory: Path) -> list[Path]:
    return list(directory.glob(f"events.out.tfevents.*{_SUFFIX}"))
