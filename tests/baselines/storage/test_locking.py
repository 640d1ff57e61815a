"""The directory lock on file systems without `flock`."""

import errno
import os
import socket
import subprocess
import sys

import pytest

from gfnoma_baselines.storage import locking
from gfnoma_env import InputError

fcntl = pytest.importorskip("fcntl")

KILLED_HOLDER = """
import os, sys, filelock
lease = filelock.SoftFileLease(sys.argv[1], lease_duration=0.3)
lease.acquire()
os._exit(0)
"""


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], autouse=True)
def _disable_flock(request, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    monkeypatch.setattr(locking, "LEASE_DURATION_S", 0.3)


def test_lease_of_a_process_killed_on_another_host_expires(tmp_path):
    lease_path = tmp_path / ".gfnoma-lease"
    subprocess.run([sys.executable, "-c", KILLED_HOLDER, lease_path], check=True)
    record = lease_path.read_text()
    assert socket.gethostname() in record
    lease_path.write_text(record.replace(socket.gethostname(), "another-host"))
    with locking.lock_directory(tmp_path):
        assert "another-host" not in lease_path.read_text()
    assert not list(tmp_path.iterdir())


def test_live_lease_excludes_a_second_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "LEASE_DURATION_S", 0.6)
    with (
        locking.lock_directory(tmp_path),
        pytest.raises(InputError, match="Another command"),
        locking.lock_directory(tmp_path),
    ):
        pass
