"""Threads, other processes, and the compiled cache."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import torch

import gfnoma_env
from gfnoma_env.simulator.buffers import ArraySpec
from gfnoma_env.simulator.cpu.array_pool import ArrayPool
from gfnoma_env.simulator.jit.announcement import NOTICE, announce_compilation
from support.subprocess_targets import run_five_slots


def build_threaded_env(seed=0):
    env = gfnoma_env.batch_env(num_cells=4096, num_threads=2)
    env.reset(seed)
    run_five_slots(env)
    return env


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_continues_a_threaded_episode(method):
    env = build_threaded_env()
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as executor:
        assert executor.submit(run_five_slots, env).result(timeout=300) == run_five_slots(env)


def test_a_pickled_batch_is_an_exact_copy():
    env = build_threaded_env()
    clone = pickle.loads(pickle.dumps(env))
    assert np.array_equal(clone.reset(), env.reset())
    assert run_five_slots(clone) == run_five_slots(env)


@pytest.mark.parametrize("keep", [lambda a: a, lambda a: a[5:, 0], memoryview, torch.from_numpy])
def test_a_large_array_is_never_reused_while_any_view_of_it_is_kept(keep):
    env, rng = build_threaded_env(), np.random.default_rng(0)
    kept, copies = [], []
    for slot in range(12):
        step = env.step(rng.integers(32, size=(4096, 8)))
        if slot % 3 == 0:
            kept += map(keep, (step.observations, step.rewards, step.outcome.sinr))
            copies += [np.asarray(view).copy() for view in kept[-3:]]
    np.testing.assert_equal(list(map(np.asarray, kept)), copies)


def test_a_released_buffer_is_reused():
    allocate = ArrayPool(ArraySpec((3, 5), np.float32)).allocate
    held, address = allocate(), allocate().ctypes.data
    assert allocate().ctypes.data == address != held.ctypes.data


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize(
    "restriction",
    [
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        "os.environ['OMP_NUM_THREADS']='1'",
    ],
)
def test_no_worker_starts_when_one_core_is_usable(restriction):
    program = (
        "import os, threading, gfnoma_env; env = gfnoma_env.batch_env(num_cells=8192);"
        f"{restriction}; env.reset(); print(threading.active_count())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program])) == 1


def test_environments_in_several_threads():
    def run_seed(seed):
        return run_five_slots(build_threaded_env(seed))

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(run_seed, range(8))) == list(map(run_seed, range(8)))


def test_an_edit_to_a_stage_is_not_hidden_by_the_cache(tmp_path):
    package = shutil.copytree(Path(gfnoma_env.__file__).parent, tmp_path / "gfnoma_env")
    program = (
        "from gfnoma_env.simulator.jit import rng as r; import numpy as np;"
        "a = (np.ones(1, np.uint64), 0, 0, 0, np.empty((1, 1, 1)));"
        "r.fill_uniforms(*a)(*a); print(a[-1].item())"
    )

    def run_program():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)

    # The kernel's own file is untouched, so Numba alone would not notice this edit.
    source = package / "simulator" / "jit" / "rng.py"
    (package / "simulator" / "stages" / "constant.py").write_text("GOLDEN = 3\n")
    source.write_text(
        source.read_text().replace(
            "_GOLDEN_GAMMA = uint64(0x9E3779B97F4A7C15)",
            "from gfnoma_env.simulator.stages.constant import GOLDEN\n"
            "_GOLDEN_GAMMA = uint64(GOLDEN)",
        )
    )
    before = run_program()
    assert list(package.glob("simulator/jit/__pycache__/rng.fill_uniforms*.nbi"))
    (package / "simulator" / "stages" / "constant.py").write_text("GOLDEN = 555\n")
    assert run_program() != before


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compilation_is_announced_once_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    add_one = numba.njit(lambda value: value + 1)
    with announce_compilation():
        add_one(1), add_one(1.0)
    assert capsys.readouterr().err == f"{NOTICE}\n" * is_terminal
    with announce_compilation():
        add_one(2)
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_another_processor_with_bounds_checks_and_no_cache_gives_the_same_results():
    """A baseline processor has no wide vectors and no fused multiply-add."""
    here = Path(__file__).parent
    checked = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator",  # Finds no directory, as if read-only.
    }
    tests = [
        f"{here}/test_randomness.py::test_trajectories_are_those_of_the_scenarios_versions",
        f"{here}/test_reference.py::test_equals_the_reference",
        f"{here}/test_reference.py::test_packets_and_energy_are_conserved",
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    command += ["-p", "support.full_kernel"]
    result = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
