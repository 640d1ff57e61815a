"""Power pools: extraction from a policy, search, evaluation, deployment and online refinement."""

from gfnoma_baselines.power_pool.evaluation import PoolReport, evaluate_pool
from gfnoma_baselines.power_pool.extraction import ExtractedPool, extract_pool
from gfnoma_baselines.power_pool.hyperparameters import design_settings
from gfnoma_baselines.power_pool.pool import Pool, deployed_config, load_pool
from gfnoma_baselines.power_pool.refinement import Refinement, refine_pool
from gfnoma_baselines.power_pool.search import best_fixed_power, best_pool

__all__ = [
    "ExtractedPool",
    "Pool",
    "PoolReport",
    "Refinement",
    "best_fixed_power",
    "best_pool",
    "deployed_config",
    "design_settings",
    "evaluate_pool",
    "extract_pool",
    "load_pool",
    "refine_pool",
]
