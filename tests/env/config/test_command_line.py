"""Parsing of `--set` pairs and TOML settings files."""

import warnings

import pytest

from gfnoma_baselines.cli._overrides import print_setting_warnings, read_overrides
from gfnoma_env import InputError, scenario


def read_config(*pairs, path=None):
    overrides = read_overrides(None, None, path, pairs)
    return scenario(overrides.scenario, **overrides.env)


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ("num-devices = 12", 12),
        ("allow_idle=true", True),
        ("allow_idle=False", False),
        ("battery_j=none", None),
        ("battery_j=None", None),
        ("fading=None", "none"),
        ("access=oma", "oma"),
        ("access='OMA (1)'", "OMA (1)"),
        ("sic_residual=.5", 0.5),
        ("power_levels_dbm=[-7, 23]", [-7, 23]),
        ("power_levels_w=(0.1, .2)", [0.1, 0.2]),
        ("power_levels_w=(0.5)", [0.5]),
    ],
)
def test_pair_is_parsed(pair, expected):
    assert list(read_overrides(None, None, None, [pair]).env.values()) == [expected]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["num_devices=4", "num-devices=6"], "sets num_devices twice: 4 and 6"),
        (["num_devices=12#3"], "num_devices is '12#3'"),
        (["num_devices=12\nnum_layers=2"], "num_devices is '12"),
        (["num_devices="], "num_devices is ''"),
        (["power_levels_dbm=20,5"], "power_levels_dbm is '20,5'"),
        (["power_levels_w=[0.1,23]"], "power_levels_dbm"),
        (["power_levels_w=[0.1]", "power_levels_dbm=[20]"], "only one"),
        (["scenario=poisson"], "cannot change the scenario"),
    ],
)
def test_ambiguous_pairs_are_rejected(pairs, message):
    with pytest.raises(InputError, match=message):
        read_config(*pairs)


def test_conflicting_scenarios_are_rejected():
    with pytest.raises(InputError, match="sets scenario twice"):
        read_overrides("random", "sensor", None, ["scenario=poisson"])


def test_command_line_overrides_the_alternative_setting_in_a_file(tmp_path):
    path = tmp_path / "cell.toml"
    path.write_text('scenario = "massive"\n[env]\npower_levels_dbm = [0]\npath_loss_1km_db = 128.1')
    assert read_config(path=path).power_levels_w == (0.001,)
    config = read_config("power_levels_w=[0.5]", path=path)
    assert config.power_levels_w == (0.5,)
    assert config.path_gain(1000) == pytest.approx(10**-12.81, rel=1e-9, abs=0)


def test_no_effect_warning_is_printed_once_and_other_warnings_pass(capsys):
    with pytest.warns(UserWarning, match="unrelated"), print_setting_warnings():
        read_config("slot_s=1"), read_config("slot_s=1")
        warnings.warn("unrelated", stacklevel=1)
    expected = "gfnoma: warning: slot_s has no effect when battery_j and speed_m_s are None.\n"
    assert capsys.readouterr().err == expected


def test_empty_file_is_rejected(tmp_path):
    (tmp_path / "cell.toml").touch()
    with pytest.raises(InputError, match="contains no settings"):
        read_config(path=tmp_path / "cell.toml")
