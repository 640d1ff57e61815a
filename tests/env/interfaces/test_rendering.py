"""Images and text match the outcome, for every scenario and for extreme settings."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

import gfnoma_env
from gfnoma_env.rendering import Renderer, save_gif
from gfnoma_env.rendering.scene import build_scene
from support.trajectories import are_all_different, are_equal, parametrize_scenarios

# With no fading and a gain of r⁻⁴, 0.1 W from 100 m arrives 30 dB over the noise.
DETERMINISTIC_CONFIG = gfnoma_env.Config(
    num_devices=5,
    num_subchannels=3,
    distances_m=(1000, 100, 100, 100, 100),
    fading="none",
    path_gain_1m_db=0,
    power_levels_w=(0.1, 0.9),
    allow_idle=True,
)


def render_slot(mode, actions, config=DETERMINISTIC_CONFIG):
    env = gfnoma_env.parallel_env(config, render_mode=mode)
    env.reset(seed=0)
    env.step(dict(zip(env.agents, actions, strict=True)))
    return env.render()


def count_pixels(subchannel, frame):
    colour = colormaps["tab10"](subchannel, bytes=True)[:3]
    return (np.abs(frame.astype(int) - colour).max(-1) <= 1).sum()


def test_text_lists_signals_in_sic_order():
    assert render_slot("ansi", [0, 0, 3, 3, 6]).splitlines() == [
        "Slot 1 of 100: 1 of 4 decoded, 98.3 kbit/s",
        "sub-channel 0: +d1   0.1 W  30 dB | xd0   0.1 W -10 dB",
        "sub-channel 1: xd2   0.9 W  40 dB | xd3   0.9 W  40 dB | over budget at 1.8 W",
        "sub-channel 2: unused",
        "+ decoded, x lost; transmit power and received SNR, strongest first",
    ]


def test_jammers_are_marked_and_outside_the_budget():
    text = render_slot("ansi", [1, 2, 1], "jammer")
    assert "!j0" in text and "of 2 decoded" in text and "over budget" not in text


def test_colour_is_the_subchannel_and_pixel_count_grows_with_power_and_decoding():
    low, high = (render_slot("rgb_array", [6, action, 6, 6, 6]) for action in (4, 5))
    lost = render_slot("rgb_array", [5, 6, 6, 6, 6])
    assert low.shape == (480, 960, 3) and low.dtype == np.uint8
    assert count_pixels(0, high) == count_pixels(1, high) == 0
    assert count_pixels(2, high) > 2 * max(count_pixels(2, low), count_pixels(2, lost)) > 0


@parametrize_scenarios
def test_decoded_signals_lead_each_sic_order(name):
    batch, rng = gfnoma_env.batch_env(name, 2), np.random.default_rng(0)
    batch.reset(0)
    for _ in range(30):
        step = batch.step(rng.integers(batch.action_space.n, size=(2, len(batch.agents))))
        scene = build_scene(batch.config, batch.situation(), step.outcome, 1)
        assert sum(map(len, scene.sic_orders)) == step.outcome.transmitted[1].sum()
        for sic_order, over_budget in zip(scene.sic_orders, scene.over_budget, strict=True):
            decoded = scene.decoded[
                sic_order[sic_order < batch.config.roles["device"].stop]
            ].tolist()
            assert decoded == sorted(decoded, reverse=True)
            assert not (over_budget and any(decoded))


@parametrize_scenarios
def test_frame_is_independent_of_earlier_frames(name):
    batch = gfnoma_env.batch_env(name)
    batch.reset(0)
    reused_renderer = Renderer(batch.config)
    first = reused_renderer.render(batch.situation(), None)
    for _ in range(20):
        outcome = batch.step(np.arange(len(batch.agents))[None] % batch.action_space.n).outcome
    frame = reused_renderer.render(batch.situation(), outcome)
    assert are_equal(frame, Renderer(batch.config).render(batch.situation(), outcome))
    assert are_all_different([first, frame])


@pytest.mark.parametrize(
    "settings",
    [
        {"num_devices": 1, "num_subchannels": 1, "num_layers": 1, "power_levels_w": [0.5]},
        {"num_subchannels": 300, "access": "oma", "power_pool_w": (0.9, 0.9, 0.1, 0.1)},
        {"fading": gfnoma_env.Sampler(lambda u: 0 * u[..., 0]), "num_jammers": 2},
    ],
)
def test_edge_settings_draw_without_a_warning(settings):
    config = gfnoma_env.Config(**settings)
    assert render_slot("rgb_array", [0] * config.num_agents, config).std() > 0
    assert "nan" not in render_slot("ansi", [0] * config.num_agents, config)


def test_vector_env_draws_each_cell():
    envs = gymnasium.make_vec("gfnoma/layered-v0", 3, render_mode="ansi")
    envs.reset(seed=0)
    envs.step(np.zeros((3, 8), int))
    assert len(set(envs.render())) == 3


def test_gif_holds_the_frames(tmp_path):
    frames = [render_slot("rgb_array", [action] * 5) for action in (0, 3)]
    with pytest.raises(gfnoma_env.InputError, match=r"A frame is None.*rgb_array"):
        save_gif([None], tmp_path / "cell.gif")
    save_gif(iter(frames), tmp_path / "cell.gif", fps=2)
    with Image.open(tmp_path / "cell.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (2, 500, 0)
        gif.seek(1)
        assert np.abs(np.asarray(gif.convert("RGB"), int) - frames[1]).mean() < 2


def test_invalid_frame_leaves_an_existing_gif_unchanged(tmp_path):
    path = tmp_path / "cell.gif"
    path.write_bytes(b"previous contents")
    with pytest.raises(gfnoma_env.InputError, match="A frame is None"):
        save_gif([np.zeros((4, 4, 3), np.uint8), None], path)
    assert path.read_bytes() == b"previous contents"


@parametrize_scenarios
def test_text_is_ascii(name):
    assert render_slot("ansi", [1] * gfnoma_env.scenario(name).num_agents, name).isascii()


def test_without_matplotlib_text_works_and_image_error_names_the_extra():
    program = """
import sys
sys.modules["matplotlib"] = sys.modules["torch"] = None
import gymnasium, gfnoma_env
for mode in ("ansi", "rgb_array"):
    env = gymnasium.make("gfnoma/layered-v0", render_mode=mode)
    env.reset()
    print(env.render())
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Before the first slot" in process.stdout
    assert "`render` extra" in process.stderr.splitlines()[-1]


def test_feedback_text_shows_pilots_failure_causes_and_history():
    config = DETERMINISTIC_CONFIG.replace(num_subchannels=1, num_pilots=2, observation="feedback")
    env = gfnoma_env.parallel_env(config, render_mode="ansi")
    for _ in range(2):  # The second episode must not show the first.
        env.reset(seed=0)
        for actions in ([4, 2, 4, 4, 4], [4, 0, 0, 4, 4]):
            env.step(dict(zip(env.agents, actions, strict=True)))
            lines = env.render().splitlines()
        assert "xd1 pilot 0" in lines[1] and lines[2] == "lost: 2 by pilot collision"
        assert lines[5:7] == ["d1 " + "." * 46 + "1x", "d2 " + "." * 47 + "x"]


def test_feedback_image_accumulates_the_resource_colour():
    config = DETERMINISTIC_CONFIG.replace(num_pilots=2, observation="feedback")
    batch, renderer = gfnoma_env.batch_env(config), Renderer(config)
    batch.reset(0)
    pixel_counts = []
    for _ in range(3):
        step = batch.step(gfnoma_env.encode_actions(config, [[-1, 1, -1, -1, -1]], pilot=1))
        pixel_counts.append(count_pixels(3, renderer.render(batch.situation(), step.outcome)))
    assert (np.diff(pixel_counts) > 200).all()
