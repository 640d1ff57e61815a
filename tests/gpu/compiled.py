"""Compile the kernels for an H100, with no GPU. `test_kernel.py` runs this in its own process."""

from types import SimpleNamespace
from unittest import mock

import numba
import pytest

import gfnoma_env
from gfnoma_env.simulator.cuda import compiler
from support.fake_cuda import H100, fake_driver
from support.gpu_checks import CASES


@pytest.fixture
def cubins(monkeypatch, tmp_path):
    """The machine code of each kernel that is loaded."""
    loaded = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiler, "_cubins", {})
    monkeypatch.setattr(compiler, "_load_cubin", loaded.append)
    device = SimpleNamespace(compute_capability=H100)
    monkeypatch.setattr(numba.cuda.dispatcher, "get_current_device", lambda: device, raising=False)
    with fake_driver(launch=mock.Mock()):
        yield loaded


@pytest.mark.parametrize(("name", "cells"), [("layered", 33), ("antennas", 19), ("massive", 2)])
def test_the_kernels_compile_and_fit_shared_memory(cubins, name, cells):
    gfnoma_env.batch_env(CASES[name], cells, device="cuda").reset()
    assert [cubin[:4] for cubin in cubins] == [b"\x7fELF"] * 2


def test_the_disk_cache_is_keyed_by_settings_and_size(cubins, monkeypatch):
    compile_cubin = mock.Mock(side_effect=[b"request", b"first", b"other size", b"other cell"])
    monkeypatch.setattr(compiler, "compile_cubin", compile_cubin)
    for cells, settings in [(64, {}), (96, {}), (64, {"cell_radius_m": 1000.001}), (64, {})]:
        compiler._cubins.clear()
        gfnoma_env.batch_env("layered", cells, device="cuda", **settings)
    assert cubins[1::2] == [b"first", b"other size", b"other cell", b"first"]


def test_a_cache_that_is_not_writable_is_skipped(cubins, monkeypatch, tmp_path):
    (tmp_path / "cuda-python").touch()
    monkeypatch.setattr(compiler, "compile_cubin", lambda *_: b"fresh")
    gfnoma_env.batch_env(device="cuda")
    assert cubins == [b"fresh"] * 2
