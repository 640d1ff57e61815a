"""Baselines for gfnoma-env: training, run storage, and policy loading."""

import importlib
from types import ModuleType

from gfnoma_baselines.learner import Learner
from gfnoma_baselines.registry import LEARNERS
from gfnoma_baselines.storage.runs import Run, load, load_run
from gfnoma_baselines.training import train

__all__ = ["LEARNERS", "Learner", "Run", "load", "load_run", "train"]


def __getattr__(name: str) -> ModuleType:
    """Import a public subpackage on first access, since its dependencies are slow to import."""
    if name in ("comparators", "power_pool", "tabular"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
