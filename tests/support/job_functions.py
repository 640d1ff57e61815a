"""Jobs that spawned workers can import. As a script, a parent whose jobs block."""

import functools
import os
import signal
import sys
import time
from pathlib import Path

from gfnoma_baselines.experiments.jobs import run_jobs


def kill_process_once(marker):
    if not marker.exists():
        marker.touch()
        kill_process()
    return "second attempt"


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def block_worker(directory):
    (directory / str(os.getpid())).touch()
    time.sleep(600)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background shells ignore it.
    try:
        list(
            run_jobs(
                {key: functools.partial(block_worker, Path(sys.argv[1])) for key in range(3)}, 2
            )
        )
    except KeyboardInterrupt:
        sys.exit(130)
