"""A real scheduler with two workers. Dask looks for an outward route, so this runs only in a
network namespace that has just loopback:

    unshare -rn sh -c 'ip link set lo up && pytest tests/cluster'
"""

import contextlib
import dataclasses
import socket
import subprocess
import sys
import time

import pytest

from gfnoma_baselines.experiments.benchmark.results import read_results

ADDRESS = "tcp://127.0.0.1:8786"
DASK = [sys.executable, "-m", "dask"]
SCHEDULER = [*DASK, "scheduler", "--host", ADDRESS, "--no-dashboard"]
WORKER = [*DASK, "worker", ADDRESS, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
SHORT_TIMEOUT = ["env", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=2s"]
GFNOMA = [sys.executable, "-c", "from gfnoma_baselines.cli import main; main()"]
BENCHMARK = [
    *GFNOMA,
    *[
        "benchmark",
        "--algorithm",
        "ippo",
        "user_algorithm:train",
        "user_algorithm:raise_error",
        "--scenario",
        "layered",
    ],
    *["--seeds", "3", "--budget", "0.02"],
]
USER_MODULE = """
import os, pathlib, time
import numpy as np

def train(config, seed, total_slots, output_directory):
    (output_directory / "weights.txt").write_text(str(seed))
    if "BLOCK_MARKER" in os.environ:
        pathlib.Path(os.environ["BLOCK_MARKER"]).touch()
        time.sleep(600)
    time.sleep(1)  # Ensures that both workers receive one of these jobs.
    actions = np.random.default_rng(seed).integers(config.num_actions, size=config.num_agents)
    return lambda observations: np.tile(actions, (len(observations), 1))

def raise_error(config, seed, total_slots):
    raise ZeroDivisionError("on purpose")
"""


@pytest.fixture(autouse=True, scope="module")
def require_loopback_only():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Run this inside a network namespace that has just loopback.", pytrace=False)


@pytest.fixture(scope="module")
def client_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("client")
    (directory / "user_algorithm.py").write_text(USER_MODULE)
    return directory


@pytest.fixture(scope="module")
def local_results(client_directory):
    subprocess.run(
        [*BENCHMARK, "--workers", "2", "--out", "local"], cwd=client_directory, timeout=500
    )
    return read_job_metrics(client_directory / "local")


@pytest.fixture
def start_process(tmp_path):
    """Start processes, by default in a directory without the user's module; kill them on exit."""
    with contextlib.ExitStack() as stack:

        def start_process(command, cwd=tmp_path, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=cwd, **options))
            stack.callback(process.kill)
            return process

        yield start_process


def read_job_metrics(out):
    """Return every cached job's metrics, with the CPU time zeroed."""
    cached = {path.name: read_results(path)[0] for path in out.glob("jobs/*/*.json")}
    return {name: dataclasses.replace(result.runs[0], cpu_s=0) for name, result in cached.items()}


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("kill", [False, True], ids=["both workers live", "one is killed"])
def test_cluster_matches_local_results(
    start_process, tmp_path, client_directory, local_results, kill
):
    log, marker = tmp_path / "log", tmp_path / "started"
    with log.open("w") as file:
        start_process(SCHEDULER, stderr=file)
    worker = [*WORKER, "--local-directory", tmp_path]
    start_process(worker)
    second = start_process(["env", f"BLOCK_MARKER={marker}", *worker] if kill else worker)
    wait_until(lambda: log.read_text().count("Register worker") == 2)

    out = tmp_path / "out"
    command = start_process(
        [*BENCHMARK, "--scheduler", ADDRESS, "--out", out], cwd=client_directory
    )
    if kill:
        wait_until(marker.exists)
        assert command.poll() is None
        second.kill()
    assert (
        command.wait(timeout=500) == 1
    )  # user_algorithm:raise_error is reported, and the others complete.
    assert (out / "failures.txt").read_text().count("ZeroDivisionError: on purpose") == 3
    assert sum(name.startswith(("ippo", "user_algorithm_train")) for name in local_results) == 6
    assert read_job_metrics(out) == local_results
    weights = sorted(path.read_text() for path in out.glob("jobs/*/*/weights.txt"))
    assert weights == ["100", "101", "102"]
    assert len(list(out.glob("jobs/*/ippo-*/weights.safetensors"))) == 3
    for name in ("summary.csv", "curves.csv", "improvement.csv"):
        assert (out / name).read_text() == (client_directory / "local" / name).read_text()


def test_lost_scheduler_terminates_the_command(start_process, tmp_path, client_directory):
    scheduler, marker = start_process(SCHEDULER), tmp_path / "started"
    start_process(["env", f"BLOCK_MARKER={marker}", *WORKER, "--local-directory", tmp_path])
    arguments = [
        *GFNOMA,
        "benchmark",
        "--algorithm",
        "user_algorithm:train",
        "--scenario",
        "layered",
    ]
    arguments += ["--scheduler", ADDRESS, "--out", tmp_path / "out"]
    command = start_process(arguments, cwd=client_directory)
    wait_until(marker.exists)
    scheduler.kill()
    assert command.wait(timeout=200) == 1
    assert (
        "user_algorithm:train on layered, seed 100" in (tmp_path / "out/failures.txt").read_text()
    )

    retry = start_process(
        [*SHORT_TIMEOUT, *arguments], cwd=client_directory, stderr=subprocess.PIPE, text=True
    )
    assert "Cannot reach a Dask scheduler" in retry.communicate(timeout=200)[1]


def test_sweep_matches_local_results(start_process, tmp_path):
    start_process(SCHEDULER)
    start_process([*WORKER, "--local-directory", tmp_path])
    (tmp_path / "pool.json").write_text('{"power_w": [0.9, 0.9, 0.1, 0.1]}')
    sweep = [*GFNOMA, "sweep", "--scenario", "poisson", "--over", "arrival_rate=4,16"]
    sweep += ["--policy", "pool.json", "fixed_power", "--episodes", "16", "--out"]
    for arguments in (["local", "--workers", "1"], ["cluster", "--scheduler", ADDRESS]):
        assert start_process([*sweep, *arguments]).wait(timeout=200) == 0
    local, cluster = ((tmp_path / name / "sweep.csv").read_text() for name in ("local", "cluster"))
    assert cluster == local
    assert cluster.count(",ok,") == 4
