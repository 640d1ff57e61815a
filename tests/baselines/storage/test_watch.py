"""`gfnoma watch`."""

import numpy as np
import pytest
from PIL import Image

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.cli import main, watch


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("watch") / "run"
    settings = {"total_slots": 8, "num_cells": 2}
    gfnoma_baselines.train("ddqn", settings=settings, out=directory, max_cycles=3)
    return str(directory)


def test_text_matches_parallel_env_across_episodes(run, capsys):
    main(["watch", run, "--text", "--slots", "4", "--seed", "5"])
    policy, expected = gfnoma_baselines.load(run), []
    env = gfnoma_env.parallel_env(policy.config, render_mode="ansi")
    observations, _ = env.reset(seed=5)
    for _ in range(4):
        if not env.agents:
            observations, _ = env.reset()
        observations = env.step(policy(observations))[0]
        expected.append(env.render())
    assert capsys.readouterr().out.strip().split("\n\n") == expected


def test_gif_contains_one_episode_and_replacing_it_needs_overwrite(run, tmp_path):
    path = tmp_path / "new" / "run.gif"
    main(["watch", run, "--gif", str(path)])
    with Image.open(path) as gif:
        assert gif.n_frames == 3 and np.asarray(gif.convert("RGB")).std() > 0
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["watch", run, "--gif", str(path), "--slots", "1"])
    main(["watch", run, "--gif", str(path), "--slots", "2", "--overwrite"])
    with Image.open(path) as gif:
        assert gif.n_frames == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No window can be opened here. Use --gif FILE or --text"),
        (["--gif", "run.mp4"], "ends in .gif"),
        (["--gif", "run.gif", "--text"], "one of --gif and --text"),
        (["--gif", "run.gif", "--slots", "2001"], "from 1 to 2,000"),
        (["--gif", "run.gif", "--fps", "0"], "fps is 0"),
        (["--gif", "run.gif", "--seed", "-1"], "seed is -1"),
        (["--text", "--fps", "2"], "not to --text"),
        (["--text", "--overwrite"], "only to --gif"),
    ],
)
def test_invalid_options_raise_and_write_nothing(run, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(["watch", run, *arguments])
    assert not list(tmp_path.iterdir())


def test_overwrite_preserves_a_users_gif(run, tmp_path):
    path = tmp_path / "mine.gif"
    Image.new("P", (1, 1)).save(path)
    original = path.read_bytes()
    with pytest.raises(SystemExit, match="not written by gfnoma"):
        main(["watch", run, "--gif", str(path), "--overwrite"])
    assert path.read_bytes() == original


def test_gif_of_long_episode_contains_its_first_slots(run, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "GIF_EXCERPT_SLOTS", 2)
    main(["watch", run, "--gif", str(tmp_path / "long.gif"), "--set", "max_cycles=1e9"])
    with Image.open(tmp_path / "long.gif") as gif:
        assert gif.n_frames == 2
