"""Replacing some rows of the leaderboard."""

import dataclasses
import shutil

import pytest

from gfnoma_baselines.cli import main
from gfnoma_baselines.experiments.benchmark import PROTOCOL, publishing, report, scoring, tables
from gfnoma_baselines.experiments.benchmark.algorithms import make_spec
from gfnoma_baselines.experiments.benchmark.results import (
    REFERENCE_PATH,
    encode_results,
    read_reference_results,
    read_results,
)


@pytest.fixture
def reference_path(tmp_path, monkeypatch):
    """The reference results of a clone in `tmp_path`."""
    monkeypatch.setattr(report, "render_data", lambda *_, **__: {})
    path = tmp_path / "baselines/gfnoma_baselines/experiments/benchmark/reference.json"
    path.parent.mkdir(parents=True)
    return shutil.copyfile(REFERENCE_PATH, path)


def read_rows(path):
    return {(result.scenario, result.label): result for result in read_results(path)}


@pytest.mark.slow
def test_publish_replaces_only_the_requested_row_from_cached_jobs(reference_path, tmp_path, capsys):
    rows, key = read_rows(reference_path), ("layered", "random")
    edited = dataclasses.replace(rows[key], runs=rows[key].runs[:1])
    reference_path.write_bytes(encode_results(list((rows | {key: edited}).values())))
    command = ["benchmark", "--algorithm", "random", "--scenario", "layered", "--workers", "1"]
    command += ["--out", str(tmp_path / "out")]
    main(command)
    main([*command, "--publish", str(tmp_path)])

    assert "5 cached jobs were reused" in capsys.readouterr().out
    published = read_rows(reference_path)
    values = [run.value for run in published.pop(key).runs]
    assert values == pytest.approx([run.value for run in rows.pop(key).runs], rel=2e-3)
    assert published == rows
    assert "(reference)" not in (tmp_path / "docs/leaderboard.md").read_text(encoding="utf-8")


def test_publish_reports_stale_missing_and_unlisted_rows(reference_path, tmp_path):
    rows = read_rows(reference_path)
    del rows["layered", "rule"]
    reference_path.write_bytes(encode_results(list(rows.values())))
    row = rows["paper", "ippo"]
    stale = dataclasses.replace(row, total_slots=10**9, settings=row.settings | {"gamma": 0.123})
    unlisted = dataclasses.replace(row, algorithm="mappo")
    notes = "\n".join(publishing.publish_leaderboard(tmp_path, [stale, unlisted]))

    assert "Missing: rule on layered" in notes
    assert "not ranked: ippo on paper has 1,000,000,000 slots" in notes
    assert "does not list it: mappo on paper" in notes
    lines = (tmp_path / "docs/leaderboard.md").read_text(encoding="utf-8").splitlines()
    assert any(line.startswith("| ippo [1,000,000,000 slots] | stale budget |") for line in lines)
    assert any(line.startswith("- ippo on paper has") and "gamma=0.123" in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--algorithm vdn --scenario layered", "no row vdn on layered"),
        ("--algorithm ippo --hyperparameters gamma=0", "without --set, --hyperparameters"),
        ("--algorithm ippo --seeds 2", "5 or more seeds"),
    ],
)
def test_publish_rejects_other_rows_before_running(reference_path, tmp_path, arguments, message):
    out = tmp_path / "out"
    with pytest.raises(SystemExit, match=message):
        main(["benchmark", "--publish", str(tmp_path), "--out", str(out), *arguments.split()])
    assert not out.exists()


def test_variant_is_the_job_of_its_hyperparameters():
    task = PROTOCOL["sensor"]
    spec = make_spec("ippo_subchannel_credit", task)
    assert spec == make_spec("ippo", task, {"credit": "subchannel"})
    assert "sub-channel earnings" in spec.privileges


@pytest.mark.parametrize("task", PROTOCOL.values(), ids=PROTOCOL)
def test_every_listed_row_has_valid_settings_and_a_distinct_job(task):
    specs = [make_spec(label, task) for label in task.algorithms]
    assert len({repr((spec.name, spec.hyperparameters)) for spec in specs}) == len(specs)


def test_held_out_table_has_no_empty_column():
    board = scoring.rank_results(PROTOCOL["anonymous"], [], read_reference_results())
    (table,) = (each for each in tables.make_tables([board]) if "held-out" in each.title)
    assert all(all(row) and len(row) == 6 for row in [table.header, *table.rows])
    assert "{lrrrrr}" in tables.format_latex(table)
