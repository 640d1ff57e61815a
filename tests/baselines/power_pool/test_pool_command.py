"""`gfnoma pool` and `gfnoma evaluate`, on a cell small enough to learn quickly."""

import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

import gfnoma_baselines
from gfnoma_baselines.cli import main

pytestmark = pytest.mark.usefixtures("small_search")

# One sub-channel for a near and a far device: the best pool is 0.9 W, then 0.1 W.
CELL = ["num_devices=2", "num_subchannels=1", "num_layers=2", "power_levels_w=[0.1,0.5,0.9]"]
SHORT_TRAINING = ["total_slots=60000"]


def test_design_evaluate_deploy_and_refine(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["pool", "--out", "designed", "--set", *CELL, *SHORT_TRAINING])
    assert "best fixed power" in capsys.readouterr().out
    designed = json.loads((tmp_path / "designed/pool.json").read_text())
    values = designed["findings"]["as_deployed"]
    assert values["best pool"]["power_w"] == [0.9, 0.1]
    assert values["extracted pool"]["power_w"] == designed["power_w"]
    assert values["extracted pool"]["share_of_reference"] > 0.9
    assert values["extracted pool, random sub-channels"]["subchannels"] == "random"
    assert values["trained policy"]["share_of_reference"] > 0.9
    assert len(values["random policy's pool"]["power_w"]) == 2
    with Image.open(tmp_path / "designed/pool.png") as image:
        assert len(image.getcolors()) > 20

    main(["evaluate", "designed", "--json", "--episodes", "64"])
    plain = json.loads(capsys.readouterr().out)
    assert plain["episodes"] == 64
    assert plain["share_of_optimum"]["mean"] > 0.9
    main(["evaluate", "designed", "--json", "--set", "noise_dbm=-80"])
    noisy = json.loads(capsys.readouterr().out)
    assert noisy["throughput_bps"]["high"] < plain["throughput_bps"]["low"]
    with pytest.raises(SystemExit, match="levels"):
        main(["evaluate", "designed", "--set", "power_levels_w=[0.1]"])

    main(["pool", "--deploy", "designed/pool.json", "--out", "deployed", "--set", *SHORT_TRAINING])
    output = capsys.readouterr().out  # With one sub-channel, there is nothing to learn.
    assert "this pool on random sub-channels" in output
    assert "did not beat random sub-channels" in output
    config = gfnoma_baselines.load_run("deployed").config
    assert (list(config.power_pool_w), config.num_actions) == (designed["power_w"], 1)

    changes = ["max_subchannel_power_w=0.6", "total_slots=30000"]
    main(["pool", "--refine", "designed", "--out", "refined", "--set", *changes])
    assert json.loads((tmp_path / "refined/pool.json").read_text())["power_w"] == [0.5, 0.1]

    before = (tmp_path / "designed/pool.json").read_bytes()
    for options in (["--out", "designed"], ["--from-run", "designed"]):
        with pytest.raises(SystemExit, match="already holds a pool"):
            main(["pool", *options])
    main(["pool", "--from-run", "designed", "--out", "again"])
    assert (tmp_path / "again/pool.json").read_bytes() == before


def test_objective_is_learned_stored_and_inherited(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["pool", "--objective", "max_min", "--out", "fair", "--set", *CELL, "total_slots=1600000"])
    assert "No pool was found" not in capsys.readouterr().out
    document = json.loads((tmp_path / "fair/pool.json").read_text())
    assert (document["objective"], document["power_w"][0]) == ("max_min", 0.1)
    assert document["findings"]["beats_fixed_power"] is True
    rows = document["findings"]["as_deployed"]
    assert rows["extracted pool"]["share_of_reference"] > 0.97
    assert rows["fractional power control"]["alpha"] > 0
    for row in rows.values():
        assert row["score"] == min(layer["mean"] for layer in row["delivery_per_layer"])

    main(["pool", "--refine", "fair", "--out", "refined", "--set", "total_slots=30000"])
    refined = json.loads((tmp_path / "refined/pool.json").read_text())
    assert (refined["objective"], refined["power_w"][0]) == ("max_min", 0.1)


def test_report_names_erasures_and_a_fixed_power_that_no_pool_beats(tmp_path, capsys):
    """Three devices at 0.4 W exceed 1 W if all select the same of 2 sub-channels: 1 slot in 4."""
    cell = ["num_devices=3", "num_subchannels=2", "power_levels_w=[0.4]", "max_cycles=20"]
    main(["pool", "--algorithm", "random", "--out", str(tmp_path), "--set", *cell])
    output = capsys.readouterr().out
    assert "No pool was found that beats fixed power (0.4 W)" in output
    percent = re.search(r"erased transmissions: ([\d.]+)% \(extracted pool, random", output)[1]
    assert float(percent) == pytest.approx(25, abs=1)


def test_a_comparator_on_a_scenario_with_queues_and_six_layers(tmp_path):
    changes = ["num_layers=6", "power_levels_w=[0.1,0.4]", "max_cycles=20"]
    options = ["--algorithm", "random", "--scenario", "sensor", "--out", str(tmp_path)]
    main(["pool", *options, "--set", *changes])
    document = json.loads((tmp_path / "pool.json").read_text())
    assert len(document["power_w"]) == 6
    assert document["config"]["allow_idle"] is False
    assert document["findings"]["subchannels"] == "random"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pool", "--deploy", "a", "--refine", "b"], "mutually exclusive"),
        (["pool", "--deploy", "absent.json"], "no file absent.json"),
        (["pool", "--set", "power_pool_w=[0.1,0.1,0.1,0.1]"], "no power to choose"),
        (["pool", "--from-run", "a", "--scenario", "poisson"], "--scenario has no effect"),
        (["pool", "--from-run", "a", "--algorithm", "dqn"], "--algorithm has no effect"),
        (["pool", "--from-run", "a", "--resume"], "--resume has no effect"),
        (["pool", "--refine", "a", "--preset", "paper"], "--preset has no effect"),
        (["pool", "--objective", "maxmin"], "max_min"),
        (["pool", "--objective", "max_min", "--deploy", "a"], "--objective has no effect"),
        (["pool", "--objective", "max_min", "--algorithm", "ippo"], "requires dqn or ddqn"),
        (["pool", "--objective", "max_min", "--preset", "paper"], "requires dqn or ddqn"),
        (["pool", "--objective", "max_min", "--set", "objective=delivery"], "conflicts"),
        (["pool", "--set", "allow_idle=true"], "every packet sent"),
    ],
)
def test_invalid_arguments_write_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pool.png", []),
        ("pool.png", ["--overwrite"]),
        ("pool.json", ["--resume"]),
        ("pool.json", ["--overwrite"]),
    ],
)
def test_user_files_are_never_replaced(name, options, tmp_path):
    content = '{"power_w": [0.1, 0.1]}'
    (tmp_path / name).write_text(content)
    with pytest.raises(SystemExit, match=f"{name} was not written by gfnoma"):
        main(["pool", "--out", str(tmp_path), *options])
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_overwrite_replaces_a_format_1_pool(tmp_path):
    shutil.copy(Path(__file__).parent / "format_1/pool.json", tmp_path)
    main(["pool", "--algorithm", "random", "--out", str(tmp_path), "--overwrite", "--set", *CELL])
    assert len(json.loads((tmp_path / "pool.json").read_text())["power_w"]) == 2
