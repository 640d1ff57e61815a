"""Seven tabular multi-agent Q-learning frameworks with one training loop. No torch dependency."""

from gfnoma_baselines.tabular.frameworks import FRAMEWORKS
from gfnoma_baselines.tabular.result import Result
from gfnoma_baselines.tabular.settings import Settings
from gfnoma_baselines.tabular.training import train

__all__ = ["FRAMEWORKS", "Result", "Settings", "train"]
