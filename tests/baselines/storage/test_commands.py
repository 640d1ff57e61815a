"""`gfnoma train`, `evaluate` and `list`, and option handling."""

import io
import json
import subprocess
import sys
import warnings

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.cli import _comparison, _evaluation, main
from gfnoma_baselines.cli import list as list_module
from gfnoma_baselines.cli._overrides import read_overrides
from gfnoma_baselines.registry import LEARNERS, get_learner_class
from gfnoma_env import SCENARIOS, InputError

SETTINGS_TOML = """scenario = "poisson"

[env]
num_devices = 6
noise_dbm = -85.0
max_subchannel_power_w = "none"
fading = "none"

[learner]
total_slots = 64
num_cells = 8
"""


@pytest.fixture(autouse=True)
def short_comparison(monkeypatch):
    monkeypatch.setattr(_comparison, "EVALUATION_COST", 256)
    monkeypatch.setattr(_comparison, "TUNING_COST", 4096)


def test_command_line_overrides_settings_file(tmp_path, capsys):
    (tmp_path / "my cell é.toml").write_text(SETTINGS_TOML)
    out = tmp_path / "[red]run"
    arguments = ["--config", str(tmp_path / "my cell é.toml"), "--out", str(out), "--seed", "3"]
    main(["train", "dqn", *arguments, "--set", "num_devices=4", "power_levels_w=(0.1,0.9)"])
    run = gfnoma_baselines.load_run(out)
    assert (run.scenario, run.seed, run.settings.total_slots) == ("poisson", 3, 64)
    assert (run.config.num_devices, run.config.power_levels_w) == (4, (0.1, 0.9))
    assert (run.config.fading, run.config.max_subchannel_power_w) == ("none", None)
    assert str(out) in capsys.readouterr().out


def test_each_seed_equals_single_run_and_resume_adds_seeds(tmp_path):
    settings = {"total_slots": 64, "num_cells": 8}
    command = ["train", "dqn", "--scenario", "semi", "--out", str(tmp_path), "--seed", "3"]
    command += ["--set", *(f"{name}={value}" for name, value in settings.items())]
    main([*command, "--seeds", "2"])
    main([*command, "--seeds", "3", "--resume"])
    for seed in (3, 4, 5):
        single_run = gfnoma_baselines.train("dqn", "semi", seed=seed, settings=settings)
        stored = gfnoma_baselines.load_run(tmp_path / f"seed-{seed}")
        np.testing.assert_equal(stored.weights, single_run.weights)


@pytest.mark.parametrize("seeds", [[], [1, 1], [0, -1], [0.5], range(10**12)])
def test_invalid_seeds_raise(seeds):
    with pytest.raises(InputError, match="seed"):
        gfnoma_baselines.train("random", seed=seeds)


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + SETTINGS_TOML,
        SETTINGS_TOML.replace("\n", "\r\n"),
        SETTINGS_TOML.replace("-85.0", "-85"),
        SETTINGS_TOML.replace("[env]", "").replace("[learner]", ""),
    ],
)
def test_settings_file_variants_parse_identically(tmp_path, variant):
    for name, text in (("original", SETTINGS_TOML), ("variant", variant)):
        (tmp_path / name).write_bytes(text.encode())
    expected, actual = (
        read_overrides("dqn", None, tmp_path / name, ()) for name in ("original", "variant")
    )
    assert actual == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"num_devics = 3", "Did you mean 'num_devices'"),
        (b"[lerner]\ngamma = 0", "Did you mean 'learner'"),
        (b"gamma = 0\n[learner]\ngamma = 1", "sets gamma twice"),
        (b"noise_dbm = -85,5", "not valid TOML.*line 1"),
        (SETTINGS_TOML.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_settings_file_raises(tmp_path, content, message):
    (tmp_path / "cell.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_overrides("dqn", None, tmp_path / "cell.toml", ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ddqnn"], "Did you mean 'ddqn'"),
        (["ddqn", "--scenario", "layerd"], "Did you mean 'layered'"),
        (["ddqn", "--preset", "papers"], "Did you mean 'paper'"),
        (["ddqn", "--seed", "-1"], "seed is -1"),
        (["ddqn", "--config", "absent.toml"], "no file absent.toml"),
        (["ddqn", "--set", "gamma"], "name=value"),
        (["ddqn", "--seed", "1", "--seed=2"], "--seed takes one value, but was given '1' and '2'"),
        (["ddqn", "--set", "gamma=0", "--set", "gamma=0.5"], "sets gamma twice"),
        (["ddqn", "--device", "cpu", "--set", "device=cuda"], "not both"),
    ],
)
def test_input_error_prints_one_line_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message) as exit_info:
        main(["train", *arguments])
    assert "\n" not in exit_info.value.code
    assert not list(tmp_path.iterdir())


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_list_prints_all_names_without_importing_torch():
    process = run_python(
        "import sys; from gfnoma_baselines.cli import main; main(['list']);"
        "sys.exit('torch' in sys.modules or 'matplotlib' in sys.modules)"
    )
    assert process.returncode == 0
    assert all(name in process.stdout for name in (*SCENARIOS, *LEARNERS))


def test_every_listed_learner_exists():
    assert len({get_learner_class(name) for name in LEARNERS}) == len(LEARNERS)


def test_missing_extra_prints_install_command():
    process = run_python(
        "import sys; sys.modules.update(dict.fromkeys(['tyro', 'rich', 'torch', 'safetensors']));"
        "from gfnoma_baselines.cli import main; main(['list'])"
    )
    assert process.returncode == 1
    assert 'pip install "gfnoma-env[baselines]"' in process.stderr
    assert "Traceback" not in process.stderr


def test_repeated_list_options_accumulate(tmp_path):
    arguments = ["--set", "access=oma", "--seed", "2", "random", "--set=num_devices=6", "--seed=2"]
    main(["train", *arguments, "--out", str(tmp_path), "--set", "max_cycles=1", "noise_dbm=-80"])
    run = gfnoma_baselines.load_run(tmp_path)
    expected = gfnoma_env.scenario(
        "layered", access="oma", num_devices=6, max_cycles=1, noise_dbm=-80
    )
    assert (run.seed, run.config) == (2, expected)


@pytest.mark.parametrize("encoding", ["ascii", "cp932"])
def test_output_survives_limited_encodings(encoding, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(list_module, "command", lambda: print("3 µJ, café"))
    main(["list"])
    assert stream.buffer.getvalue() == b"3 uJ, caf\\xe9\n"


def test_warning_prints_as_one_line(monkeypatch):
    def print_warning():
        lines.append(warnings.formatwarning("first\n  second", UserWarning, __file__, 1))

    lines = []
    monkeypatch.setattr(list_module, "command", print_warning)
    main(["list"])
    assert lines == ["gfnoma: warning: first second\n"]


def test_evaluation_after_training_is_bounded(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_evaluation, "MAX_SUMMARY_SLOTS", 2)
    pairs = ["max_cycles=1e9", "access=oma", "total_slots=8", "num_cells=2"]
    main(["train", "dqn", "--out", str(tmp_path), "--set", *pairs])
    run = gfnoma_baselines.load_run(tmp_path)
    output = capsys.readouterr().out
    assert run.config.max_cycles == 10**9
    assert "first 2 of each episode's 1,000,000,000 slots" in output
    assert str(gfnoma_env.evaluate(run.policy(), run.config, max_cycles=2)) in output


@pytest.fixture(scope="module")
def battery_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("battery_run")
    gfnoma_baselines.train("random", out=directory, battery_j=1, max_cycles=2, allow_idle=True)
    return str(directory)


@pytest.mark.parametrize("command", [["evaluate"], ["watch", "--text"]])
@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["battery_j=none", "redraw_positions=episode"], "last_rate, battery.*last_rate, distance"),
        (["power_levels_w=[.1,.2,.3,.4,.5,.6,.7,.8]"], "actions.*0.8, 0.9 W.*0.7, 0.8 W"),
        (["num_subchannels=8", "power_levels_w=[.1,.2,.3,.4]"], "4 sub-channels.*8 sub-channels"),
        (["num_devices=7"], "num_devices=8"),
    ],
)
def test_overrides_that_change_the_spaces_are_rejected(battery_run, command, pairs, message):
    with pytest.raises(SystemExit, match=message):
        main([*command, battery_run, "--set", *pairs])


def test_evaluate_applies_compatible_overrides(battery_run, capsys):
    arguments = ["--json", "--episodes", "4", "--set", "noise_dbm=-70", "--set", "battery_j=2"]
    main(["evaluate", battery_run, *arguments])
    policy = gfnoma_baselines.load(battery_run)
    expected = gfnoma_env.evaluate(policy, policy.config, episodes=4, noise_dbm=-70, battery_j=2)
    assert json.loads(capsys.readouterr().out) == json.loads(json.dumps(expected.to_dict()))
