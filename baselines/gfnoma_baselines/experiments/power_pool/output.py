"""The output files of `gfnoma pool`."""

from pathlib import Path
from typing import Any

from PIL import Image

from gfnoma_baselines.experiments.power_pool.comparison import Comparison
from gfnoma_baselines.experiments.power_pool.figure import Curve, render_pool_png
from gfnoma_baselines.power_pool.pool import POOL_FILE
from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.output_directory import OutputDirectory
from gfnoma_env import InputError

FIGURE_FILE = "pool.png"
OUTPUT_FILES = (POOL_FILE, FIGURE_FILE)


def check_pool_directory(path: Path, may_replace: bool) -> OutputDirectory:
    """Return the directory, after checking that writing a pool there loses nothing."""
    directory = OutputDirectory(path, _is_legacy_file)
    directory.check_replaceable(*OUTPUT_FILES)
    if (path / POOL_FILE).exists() and not may_replace:
        raise InputError(
            f"{path} already holds a pool. Choose another directory with --out, or replace it "
            "with --overwrite."
        )
    return directory


def write_pool_files(
    directory: OutputDirectory, comparison: Comparison, provenance: dict[str, Any], curve: Curve
) -> None:
    """Write `pool.json`, with `provenance` and the comparison as its findings, and `pool.png`."""
    document = comparison.pool.encode_json(provenance | comparison.to_dict())
    figure = render_pool_png(comparison, curve)
    with directory:
        directory.check_replaceable(*OUTPUT_FILES)
        directory.write_bytes(FIGURE_FILE, figure)
        directory.write_bytes(POOL_FILE, document)


def _is_legacy_file(path: Path) -> bool:
    """Return True for a `pool.json` whose findings match its powers, and for its `pool.png`."""
    document = files.read_json(path.with_name(POOL_FILE))
    try:
        subject, *_ = document["findings"]["as_deployed"].values()
        if subject["power_w"] != document["power_w"]:
            return False
        if path.name == POOL_FILE:
            return True
        with Image.open(path) as image:
            return (image.size, image.mode) == ((1100, 460), "P")
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return False
