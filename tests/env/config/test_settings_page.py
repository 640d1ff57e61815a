"""The manual and `help(Config)` match the declarations. Run this file to regenerate the tables."""

import dataclasses
import pydoc
import re
from pathlib import Path

import pytest

from gfnoma_env import SCENARIOS, Config
from gfnoma_env.config.schema import SETTINGS

DOCS = Path(__file__).parents[3] / "docs"
SECTION_BY_FIRST_FIELD = {
    "num_devices": "Cell",
    "path_loss_exponent": "Channel",
    "power_levels_w": "Transmitter and receiver",
    "traffic": "Traffic and energy",
    "num_primary": "Agents, reward and episode",
}
TABLE_HEADER = "| field | default | allowed | meaning |\n| --- | --- | --- | --- |\n"


def render_settings_page():
    tables = ""
    for name, setting in SETTINGS.items():
        if name in SECTION_BY_FIRST_FIELD:
            tables += f"\n## {SECTION_BY_FIRST_FIELD[name]}\n\n{TABLE_HEADER}"
        allowed = re.sub(
            r"(an integer|a number) from |one of | \(.*?\)", "", str(setting.validator)
        )
        tables += f"| `{name}` | `{setting.default!r}` | {allowed} | {setting.describe()} |\n"
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    before, _, after = re.split(r"(?<=edit\. -->\n)|(?=\n<!-- End)", page)
    return before + tables + after


def test_settings_page_matches_declarations():
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    assert page == render_settings_page(), f"Regenerate the tables: python {__file__}"


def test_help_describes_every_field():
    text = " ".join(pydoc.plain(pydoc.render_doc(Config)).replace("|", " ").split())
    for field in dataclasses.fields(Config):
        assert f"{field.name}: {field.metadata['setting'].description[:8]}" in text


@pytest.mark.parametrize("name", SETTINGS)
def test_default_is_in_validated_form(name):
    default = SETTINGS[name].default
    assert repr(SETTINGS[name].validator(name, default)) == repr(default)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_page_lists_non_default_settings(name):
    page = (DOCS / "scenarios" / f"{name}.md").read_text(encoding="utf-8")
    page = page.partition("## Reference policies")[0]
    listed = dict(re.findall(r"^\| `(\w+)` \| (.+) \|$", page, re.MULTILINE))
    values = vars(SCENARIOS[name].config)
    assert listed == {
        field: repr(value).replace("'", '"')
        for field, value in values.items()
        if value != SETTINGS[field].default
    }


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(render_settings_page(), encoding="utf-8")
