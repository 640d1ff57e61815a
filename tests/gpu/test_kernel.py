"""The GPU's kernel without a GPU. Numba picks its CUDA target at import, hence the processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba_cuda", reason="numba-cuda has no build for macOS")


@pytest.mark.parametrize(("name", "simulates"), [("compiled.py", "0"), ("simulated.py", "1")])
def test_the_kernel(name, simulates):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        Path(__file__).parent / name,
    ]
    variables = os.environ | {"NUMBA_ENABLE_CUDASIM": simulates}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
