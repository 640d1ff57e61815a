"""Local jobs: failures, killed workers, Ctrl-C and a killed parent."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pytest

from gfnoma_baselines.experiments.jobs import WorkerDiedError, run_jobs
from gfnoma_env import InputError
from support import job_functions


def test_in_process_failure_does_not_stop_other_jobs():
    outcomes = list(run_jobs({"invalid": partial(int, "x"), "pid": os.getpid}, workers=1))
    assert isinstance(outcomes[0].error, ValueError)
    assert outcomes[1] == ("pid", os.getpid(), None)


def test_killed_worker_affects_only_its_job(tmp_path):
    jobs = {
        "retried": partial(job_functions.kill_process_once, tmp_path / "marker"),
        "fatal": job_functions.kill_process,
        "invalid": partial(int, "x"),
        "unpicklable": partial(id, threading.Lock()),
        "lambda": lambda: "copied by value",
    } | {power: partial(pow, 2, power) for power in range(3)}
    outcomes = list(run_jobs(jobs, workers=2))
    assert len(outcomes) == len(jobs)
    results = {key: result for key, result, error in outcomes if not error}
    errors = {key: error for key, _, error in outcomes if error}
    assert results == {"retried": "second attempt", "lambda": "copied by value", 0: 1, 1: 2, 2: 4}
    assert isinstance(errors["fatal"], WorkerDiedError)
    assert isinstance(errors["invalid"], ValueError)
    assert isinstance(errors["unpicklable"], TypeError)


@pytest.mark.parametrize("termination", ["ctrl-c", "kill"])
def test_workers_exit_with_their_parent(tmp_path, termination):
    command = [sys.executable, job_functions.__file__, tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as parent:
        while len(list(tmp_path.iterdir())) < 2 and parent.poll() is None:
            time.sleep(0.05)
        if termination == "ctrl-c":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            parent.kill()
        # The workers inherit the pipe, so it closes only after they exit.
        _, errors = parent.communicate(timeout=120)
    assert parent.returncode == (130 if termination == "ctrl-c" else -signal.SIGKILL)
    assert b"Traceback" not in errors
    assert len(list(tmp_path.iterdir())) == 2


def test_workers_and_scheduler_are_mutually_exclusive():
    with pytest.raises(InputError, match="excludes scheduler"):
        list(run_jobs({}, 2, "tcp://127.0.0.1:8786"))
