"""`gfnoma reproduce --open-questions`, in a small cell."""

import csv

import pytest

from gfnoma_baselines import power_pool
from gfnoma_baselines.cli import main
from gfnoma_baselines.experiments.open_questions import panels


@pytest.mark.slow
def test_all_panels_are_written_and_cached(tmp_path, monkeypatch, capsys):
    cell = panels.CELL.replace(num_devices=16, power_levels_w=(0.1, 0.9), max_cycles=10)
    monkeypatch.setattr(panels, "CELL", cell)
    monkeypatch.setattr(panels, "ANTENNA_COUNTS", (1, 2))
    monkeypatch.setattr(panels, "DRIFTS", {"arrival_rate": (1, 16)})
    monkeypatch.setattr(panels, "TRAINING_DEVICE_COUNTS", (2, 4, 6))
    monkeypatch.setattr(panels, "OPTIMUM_DEVICE_COUNTS", (2, 4))
    options = ["--quick", "--seeds", "1", "--workers", "1", "--out", str(tmp_path)]
    main(["reproduce", "--open-questions", *options])
    assert {path.stem for path in tmp_path.glob("*.png")} == set(panels.QUESTIONS)

    with (tmp_path / "antennas.csv").open(encoding="utf-8") as file:
        row = next(row for row in csv.DictReader(file) if row["series"] == "best fixed power")
    expected = power_pool.evaluate_pool(power_pool.best_fixed_power(cell), episodes=512)
    assert float(row["mean"]) == pytest.approx(expected.throughput_bps.mean / 1e3, rel=1e-5)

    capsys.readouterr()
    main(["reproduce", "fairness", "--open-questions", *options])
    assert "5 cached jobs were reused" in capsys.readouterr().out


def test_unknown_panel_is_rejected(tmp_path):
    with pytest.raises(SystemExit, match="antennas"):
        main(["reproduce", "antenna", "--open-questions", "--out", str(tmp_path)])
