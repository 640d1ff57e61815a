"""`pool.json` as users save and edit it."""

import json
from pathlib import Path

import pytest

import gfnoma_env
from gfnoma_baselines.power_pool import Pool, load_pool
from gfnoma_env import Config, InputError


def test_round_trip(tmp_path):
    config = gfnoma_env.scenario("poisson", num_layers=2)
    Pool((0.9, 0.1), config).save(tmp_path / "pool.json", {"seed": 3})
    pool = load_pool(tmp_path)
    assert (pool.power_w, pool.config) == ((0.9, 0.1), config)
    document = json.loads((tmp_path / "pool.json").read_text())
    assert (document["format"], document["layer_edges_m"]) == (1, [0, 500, 1000])


def test_load_pool_accepts_bom_and_crlf(tmp_path):
    path = tmp_path / "custom.json"
    path.write_bytes(b'\xef\xbb\xbf{\r\n"power_w": [1, 2e-1]\r\n}\r\n')
    assert load_pool(path) == Pool((1.0, 0.2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[0.9, 0.1]", "JSON object"),
        ("{}", "one power for each layer"),
        ('{"power_W": [0.1]}', "Did you mean 'power_w'"),
        ('{"power_w": []}', "sequence of 1 to"),
        ('{"power_w": [0.1, -3]}', r"power_w\[1\] is -3"),
        ('{"power_w": [NaN]}', r"power_w\[0\] is nan"),
        ('{"power_w": ["0,9"]}', "must be a number"),
        ('{"format": 2, "powers": {}}', "newer release"),
        ('{"power_w": [0.1], "config": 4}', "config is 4"),
        ('{"power_w": [0.1], "config": {}}', "config's 4 layers"),
        ('{"power_w": [0.1], "config": {"reward": {}}}', "lacks 'function'"),
    ],
)
def test_errors_name_the_cause_and_the_file(tmp_path, text, message):
    path = tmp_path / "pool.json"
    path.write_text(text)
    with pytest.raises(InputError, match=message) as error_info:
        load_pool(path)
    assert str(path) in str(error_info.value)


def test_format_1_pool_loads_with_its_config():
    pool = load_pool(Path(__file__).parent / "format_1")
    assert pool.power_w == (0.5, 0.9, 0.1, 0.5)
    assert pool.config == Config()


def test_layer_edges_are_stored_and_must_agree_with_the_config(tmp_path):
    path = tmp_path / "pool.json"
    Pool((0.9, 0.1), Config(num_layers=2, layer_edges_m=[300])).save(path)
    assert load_pool(path).config.layer_bounds_m == (0, 300, 1000)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"layer_edges_m": [0, 400, 1000]}))
    with pytest.raises(InputError, match="set layer_edges_m in its config"):
        load_pool(path)
