"""The quick suite detects each mutation of a copy of the source, and passes on an unmutated one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.mutations import LEARNING_TESTS, MUTATIONS, PHYSICS_TESTS

ROOT = Path(__file__).parents[2]


@pytest.fixture
def source_copy(tmp_path):
    for directory in ("gfnoma_env", "baselines", "tests"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def run_tests(root, tests):
    paths = os.pathsep.join(str(root / name) for name in (".", "baselines", "tests"))
    options = ["-xq", "--hypothesis-profile=unshrunk", "-p", "support.full_kernel"]
    command = [sys.executable, "-m", "pytest", *options, *tests]
    variables = os.environ | {"PYTHONPATH": paths}
    return subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("tests", [PHYSICS_TESTS, LEARNING_TESTS], ids=["physics", "learning"])
def test_the_unmutated_control_passes(tests, source_copy):
    result = run_tests(source_copy, tests)
    assert result.returncode == pytest.ExitCode.OK, result.stdout


@pytest.mark.parametrize("mutation", MUTATIONS.values(), ids=MUTATIONS)
def test_the_mutation_is_detected(mutation, source_copy):
    path = source_copy / mutation.path
    text = path.read_text(encoding="utf-8")
    path.write_text(text.replace(mutation.original, mutation.mutated), encoding="utf-8")
    result = run_tests(source_copy, mutation.tests)
    assert result.returncode == pytest.ExitCode.TESTS_FAILED
    assert "numba.core.errors" not in result.stdout  # A compilation error proves nothing.
