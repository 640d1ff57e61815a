"""An inter-process directory lock that a killed process does not keep."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from gfnoma_env import InputError

LOCK_TIMEOUT_S = 0.5
LEASE_DURATION_S = 10.0
_FLOCK_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. On exit, remove it if it was created here and is empty.

    Without `flock`, as on some cluster file systems, the lock is a lease that a heartbeat thread
    renews. filelock's default fallback would never expire after a kill on another host.

    Raises:
        InputError: If another process holds the lock.
    """
    import filelock

    lock_path, is_new = directory / ".gfnoma-lock", not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if is_new:
            stack.callback(remove_if_empty, directory)
        try:
            try:
                lock = filelock.FileLock(lock_path, fallback_to_soft=False)
                stack.enter_context(lock.acquire(LOCK_TIMEOUT_S))
            except OSError as error:
                if error.errno not in _FLOCK_UNSUPPORTED:
                    raise
                lease_path = directory / ".gfnoma-lease"
                lease = filelock.SoftFileLease(lease_path, lease_duration=LEASE_DURATION_S)
                stack.enter_context(lease.acquire(1.5 * LEASE_DURATION_S))
        except filelock.Timeout:
            raise InputError(f"Another command is writing to {directory}.") from None
        # Unlinked before the release: filelock retries if the file that it locked has no name.
        stack.callback(remove_if_empty, lock_path)
        yield


def remove_if_empty(path: Path) -> None:
    """Remove `path` if it is an empty directory or an empty file."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()
