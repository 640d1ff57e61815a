"""Each way of installing works in a fresh virtual environment, outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", dist, ROOT], check=True)
    return {
        "wheel": next(dist.glob("*.whl")).as_uri(),
        "sdist": next(dist.glob("*.tar.gz")).as_uri(),
        "git": "git+"
        + ROOT.as_uri().replace("file://", "file://localhost"),  # Old pips need a host.
    }


def install_in_new_venv(directory, requirement):
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    bin_directory = directory / "venv" / "bin"
    command = [bin_directory / "pip", "install", "-q", "-c", ROOT / "constraints.txt", requirement]
    subprocess.run(command, check=True)
    return bin_directory


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_main_job_runs(source, sources, tmp_path):
    bin_directory = install_in_new_venv(tmp_path, f"gfnoma-env[baselines] @ {sources[source]}")
    subprocess.run([bin_directory / "gfnoma", "pool", "--out", "pool"], cwd=tmp_path, check=True)
    assert len(json.loads((tmp_path / "pool" / "pool.json").read_text())["power_w"]) == 4
    assert (tmp_path / "pool" / "pool.png").read_bytes().startswith(b"\x89PNG")


def test_the_core_package_runs_the_quick_start(sources, tmp_path):
    bin_directory = install_in_new_venv(tmp_path, f"gfnoma-env @ {sources['wheel']}")
    assert b"torch" not in subprocess.check_output([bin_directory / "pip", "list"])
    example = ROOT / "examples" / "quick_start.py"
    subprocess.run([bin_directory / "python", example], cwd=tmp_path, check=True)
    result = subprocess.run([bin_directory / "gfnoma", "list"], cwd=tmp_path, capture_output=True)
    assert b"gfnoma-env[baselines]" in result.stderr
