"""Storing, resuming, overwriting and loading runs."""

import copy
import errno
import functools
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.storage import files, locking
from gfnoma_baselines.storage.output_directory import MANIFEST_FILE
from gfnoma_env import InputError, Observer, Sampler

FORMAT_1 = Path(__file__).parent / "format_1"
TINY = {"num_cells": 4, "total_slots": 160, "batch_size": 8, "replay_size": 16, "hidden_sizes": [4]}


def train(out, **arguments):
    return gfnoma_baselines.train("ddqn", settings=TINY, out=out, **arguments)


def train_random(out, **arguments):
    return gfnoma_baselines.train("random", out=out, max_cycles=1, **arguments)


def interrupt_at(iteration):
    def raise_interrupt(done, total, metrics):
        if done == iteration:
            raise KeyboardInterrupt

    return raise_interrupt


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "my runs" / "café"


def test_actions_survive_save_and_load_in_every_container(directory):
    run = train(directory, num_devices=5)
    assert gfnoma_baselines.load_run(directory) == run
    observations = np.random.default_rng(0).random((50, 5, 13), np.float32)
    expected, policy = run.policy()(observations), gfnoma_baselines.load(str(directory))
    assert np.array_equal(policy(observations), expected)
    assert torch.equal(policy(torch.tensor(observations)), torch.tensor(expected))
    assert np.array_equal(policy(observations[7]), expected[7])
    observations_by_agent = dict(
        reversed(list(zip(run.config.agents, observations[7], strict=True)))
    )
    assert policy(observations_by_agent) == dict(zip(run.config.agents, expected[7], strict=True))
    with pytest.raises(InputError, match="5 agents with 13 features"):
        policy(observations[:, :4])
    with pytest.raises(InputError, match="NaN"):
        policy(observations * np.nan)


def test_replacing_a_run_needs_overwrite(directory):
    train(directory)
    before = read_files(directory)
    with pytest.raises(InputError, match="already contains a run"):
        train(directory, seed=1)
    with pytest.raises(InputError, match="overwrite is 'no'"):
        train(directory, overwrite="no")
    with pytest.raises(InputError, match="num_devices"):
        train(directory, num_devices=0, overwrite=True)
    with pytest.raises(InputError, match=r"started with noise_dbm=-90.0, not -80.0"):
        train(directory, noise_dbm=-80, resume=True)
    with locking.lock_directory(directory), pytest.raises(InputError, match="Another command"):
        train(directory, overwrite=True)
    train(directory, resume=True)
    assert read_files(directory) == before
    train(directory, seed=1, overwrite=True)
    assert gfnoma_baselines.load_run(directory).seed == 1


def test_resuming_after_an_interrupt_and_a_full_disk_equals_uninterrupted_run(
    directory, tmp_path, monkeypatch
):
    train(tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        train(directory, progress=interrupt_at(7), checkpoint_s=0)
    with pytest.raises(InputError, match="not finished"):
        gfnoma_baselines.load(directory)
    before = read_files(directory)

    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            train(directory, resume=True)
    assert read_files(directory) | {MANIFEST_FILE: b""} == before | {MANIFEST_FILE: b""}
    iterations = []
    train(directory, resume=True, progress=lambda done, *_: iterations.append(done))
    assert iterations[0] == 8
    assert read_files(directory) == read_files(tmp_path / "uninterrupted")


def test_resuming_after_sigkill_equals_uninterrupted_run(directory, tmp_path):
    program = (
        "import sys, gfnoma_baselines as b;"
        f"b.train('ddqn', settings={TINY}, out=sys.argv[1], checkpoint_s=0,"
        "progress=lambda done, *_: (print(done, flush=True), done == 19 and input()))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, directory], **pipes) as child:
        child.stdout.readline()
        child.kill()
    train(directory, resume=True)
    train(tmp_path / "uninterrupted")
    assert read_files(directory) == read_files(tmp_path / "uninterrupted")


def edit_description(**changes):
    return lambda text: json.dumps(json.loads(text) | changes).encode()


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("run.json", lambda text: text[:50], "run.json is damaged"),
        ("run.json", lambda text: b"{}", "damaged: it lacks 'format'"),
        ("run.json", edit_description(format=2), "newer release"),
        ("run.json", edit_description(algorithm="os:system"), "Unknown algorithm"),
        ("run.json", edit_description(config={"num_devices": 3}), "do not fit"),
        ("weights.safetensors", lambda data: data[:100], "weights.safetensors is damaged"),
        ("weights.safetensors", lambda data: data[:-4] + b"\1\2\3\4", "digest"),
    ],
)
def test_corrupt_file_raises(directory, name, corrupt, message):
    train(directory)
    (directory / name).write_bytes(corrupt((directory / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        gfnoma_baselines.load(directory)


def test_policy_loads_without_the_callbacks(directory):
    observer = Observer(lambda local, *_: local[..., :2], Box(0, 1, (2,)))
    callbacks = {"reward": lambda out: out.decoded, "fading": Sampler(lambda u: u[..., 0])}
    run = train(directory, observation=observer, **callbacks)
    assert "<lambda>" in files.read_json(directory / "run.json")["config"]["reward"]["function"]
    observations = gfnoma_env.batch_env(run.config).reset(seed=0)
    assert np.array_equal(
        gfnoma_baselines.load(directory)(observations), run.policy()(observations)
    )
    with pytest.raises(InputError, match="code is not stored"):
        gfnoma_env.batch_env(gfnoma_baselines.load_run(directory).config).reset()


def test_training_can_start_from_another_run():
    first = gfnoma_baselines.train("ddqn", settings=TINY)
    frozen = TINY | {"learning_rate": 1e-12}
    second = gfnoma_baselines.train("ddqn", settings=frozen, seed=1, start_from=first)
    np.testing.assert_allclose(second.weights["weight_0"], first.weights["weight_0"], atol=1e-6)


@pytest.mark.parametrize("name", ["ddqn", "mappo"])
def test_format_1_runs_load_with_the_same_actions(name, tmp_path):
    run = gfnoma_baselines.load_run(shutil.copytree(FORMAT_1 / name, tmp_path / name))
    observations = np.linspace(0, 1, 3 * 2 * 9, dtype=np.float32).reshape(3, 2, 9) ** 2
    assert run.policy()(observations).tolist() == files.read_json(FORMAT_1 / "actions.json")[name]
    assert run.metrics[-1]["slots"] == run.settings.total_slots


def test_csv_escapes_formulas():
    assert files.encode_csv([{"name": "=1+1", "value": -2}]) == b"name,value\n'=1+1,-2\n"


def test_start_from_rejects_other_features_of_equal_width():
    first = gfnoma_baselines.train("ddqn", settings=TINY, battery_j=1)
    with pytest.raises(InputError, match=r"start_from.*battery.*distance"):
        gfnoma_baselines.train("ddqn", settings=TINY, start_from=first, redraw_positions="episode")


def test_callback_observes_the_policy_without_changing_training(directory):
    def record_policy(state):
        slots.append(state.slots)
        run = state.get_run()
        run.policy()(np.zeros((8, 13), np.float32))
        if state.iteration % 2 == 0:
            state.metrics["weight_sum"] = run.weights["weight_0"].sum()
        run.weights["weight_0"][...] = 0

    slots = []
    with pytest.raises(KeyboardInterrupt):
        train(directory, callback=record_policy, progress=interrupt_at(3), checkpoint_s=0)
    run, expected = train(directory, callback=record_policy, resume=True), train(None)
    np.testing.assert_equal(run.weights, expected.weights)
    assert slots == [0, *(row["slots"] for row in expected.metrics)]
    assert run.metrics[-1]["weight_sum"] == expected.weights["weight_0"].sum()
    assert ["weight_sum" in row for row in run.metrics[:4]] == [False, True, False, True]
    np.testing.assert_equal(files.read_csv(directory / "metrics.csv"), run.metrics)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_sampling_policy_clones_and_reseeds(clone):
    run, observations = train_random(None), np.zeros((9, 8, 13), np.float32)
    policy = run.policy()
    policy(observations)
    cloned = clone(policy)
    assert np.array_equal(policy(observations), cloned(observations))
    cloned.seed(5)
    actions = cloned(observations)
    assert np.array_equal(actions, run.policy(5)(observations))
    assert not np.array_equal(actions, run.policy(6)(observations))


def scale_fading(uniform, factor):
    return factor * uniform[..., 0]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (functools.partial(scale_fading, factor=1), functools.partial(scale_fading, factor=50)),
        (lambda uniform: uniform[..., 0], lambda uniform: 1 - uniform[..., 0]),
    ],
)
def test_resume_rejects_a_changed_callback(directory, first, second):
    train_random(directory, fading=Sampler(first))
    with pytest.raises(InputError, match="another fading"):
        train_random(directory, fading=Sampler(second), resume=True)
    assert train_random(directory, fading=Sampler(first), resume=True).metrics


@pytest.mark.parametrize("mode", [{}, {"overwrite": True}, {"resume": True}])
@pytest.mark.parametrize(
    "name", ["metrics.csv", "weights.safetensors", "checkpoint.safetensors", "run.json"]
)
def test_users_files_are_never_replaced(tmp_path, name, mode):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=name) as error_info:
        train_random(tmp_path, progress=interrupt_at(1), **mode)
    assert "--overwrite" not in str(error_info.value)
    assert read_files(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwrite_preserves_an_edited_file(tmp_path, has_manifest):
    train_random(tmp_path)
    if not has_manifest:
        (tmp_path / MANIFEST_FILE).unlink()
    (tmp_path / "metrics.csv").write_text("slots,my_column\n1,2\n")
    with pytest.raises(InputError, match=r"metrics\.csv .* never replaced"):
        train_random(tmp_path, overwrite=True)
    assert (tmp_path / "metrics.csv").read_text() == "slots,my_column\n1,2\n"


def test_interrupted_overwrite_preserves_the_old_run_and_resumes(directory, tmp_path):
    old_runs = train(directory, seed=range(3))
    arguments = {"seed": range(2), "noise_dbm": -80}
    with pytest.raises(KeyboardInterrupt):
        train(directory, overwrite=True, progress=interrupt_at(3), checkpoint_s=0, **arguments)
    for old_run in old_runs:
        stored = gfnoma_baselines.load_run(directory / f"seed-{old_run.seed}")
        np.testing.assert_equal(stored.weights, old_run.weights)
    iterations = []
    train(directory, resume=True, progress=lambda done, *_: iterations.append(done), **arguments)
    train(tmp_path / "uninterrupted", **arguments)
    assert iterations[0] == 4
    assert read_files(directory) == read_files(tmp_path / "uninterrupted")
    assert sorted(path.name for path in directory.iterdir()) == ["seed-0", "seed-1"]


def test_overwrite_interrupted_at_any_write_leaves_a_loadable_run(tmp_path, monkeypatch):
    def write_or_interrupt(path, content):
        if next(write_counter) == failing_index and path.name != MANIFEST_FILE:
            raise KeyboardInterrupt
        write_bytes(path, content)

    write_bytes, loaded_seeds = files.write_bytes, []
    train_random(tmp_path / "expected", seed=1)
    for failing_index in range(8):
        directory, write_counter = tmp_path / str(failing_index), itertools.count()
        train_random(directory)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(files, "write_bytes", write_or_interrupt)
            train_random(directory, seed=1, overwrite=True)
        loaded_seeds.append(gfnoma_baselines.load_run(directory).seed)
        train_random(directory, seed=1, resume=failing_index > 0, overwrite=failing_index == 0)
        assert read_files(directory) == read_files(tmp_path / "expected")
    assert loaded_seeds == [0] * 4 + [1] * 4


@pytest.mark.parametrize(
    ("old_seed", "new_seed", "expected_runs"),
    [([0, 1, 2], [0, 1], ["seed-0", "seed-1"]), ([1, 2], 0, ["."]), (0, [5], ["seed-5"])],
)
def test_overwrite_removes_obsolete_runs_only(tmp_path, old_seed, new_seed, expected_runs):
    train_random(tmp_path, seed=old_seed)
    notes = tmp_path / "seed-2" / "notes.txt"
    files.write_bytes(notes, b"mine")
    train_random(tmp_path, seed=new_seed, overwrite=True)
    directories = {path.parent for path in tmp_path.rglob("*") if path.is_file() and path != notes}
    assert directories == {tmp_path / name for name in expected_runs}
    assert notes.read_bytes() == b"mine"


@pytest.mark.parametrize("content", [None, b"slots;reward\r\n1,5;2\r\n", "slots".encode("utf-16")])
def test_run_loads_without_a_readable_metrics_table(tmp_path, content):
    expected = train_random(tmp_path / "new")
    shutil.copytree(FORMAT_1 / "ddqn", tmp_path / "legacy")
    for path in tmp_path.glob("*/metrics.csv"):
        path.unlink()
        if content:
            path.write_bytes(content)
    assert gfnoma_baselines.load_run(tmp_path / "new") == expected
    assert gfnoma_baselines.load(tmp_path / "legacy").config.num_devices == 2
    with pytest.warns(UserWarning, match="without metrics.*metrics.csv"):
        assert gfnoma_baselines.load_run(tmp_path / "legacy").metrics == []


@pytest.mark.parametrize(
    "text", ["a;b\r\n1,5;2\r\n;\r\n", "\ufeffa\tb\n1.5\t2\n  \n", "a;b\n1.5;2"]
)
def test_spreadsheet_csv_dialects_parse(tmp_path, text):
    (tmp_path / "metrics.csv").write_bytes(text.encode())
    assert files.read_csv(tmp_path / "metrics.csv") == [{"a": 1.5, "b": 2}]


def test_format_1_run_can_be_overwritten(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "ddqn", tmp_path / "run")
    expected = train_random(directory, overwrite=True)
    assert gfnoma_baselines.load_run(directory) == expected


def test_format_1_checkpoint_resumes(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run")
    stored_metrics = files.read_csv(directory / "metrics.csv")
    run = train(directory, resume=True, num_devices=2)
    np.testing.assert_equal(run.metrics[:7], stored_metrics)
    assert [row["slots"] for row in run.metrics] == list(range(8, 161, 8))
    assert not (directory / "checkpoint.safetensors").exists()
