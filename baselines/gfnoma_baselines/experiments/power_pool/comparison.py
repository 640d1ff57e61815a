"""The comparison of a pool with the best pool, other open-loop power control and the optimum."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gfnoma_env
from gfnoma_baselines import Run, power_pool
from gfnoma_baselines.comparators.power_control import FractionalPowerControl, FractionalSettings
from gfnoma_baselines.comparators.random_access import RandomPolicy
from gfnoma_baselines.learner import derive_seed
from gfnoma_baselines.open_loop.objective import (
    Objective,
    get_objective,
    is_scored_by_throughput,
    limit_episode_length,
)
from gfnoma_baselines.open_loop.policy import ConstantPolicy
from gfnoma_baselines.power_pool import Pool
from gfnoma_baselines.power_pool.assignment import Assignment, get_default_assignment
from gfnoma_baselines.power_pool.levels import get_powers_w
from gfnoma_baselines.power_pool.search import PoolSearch
from gfnoma_env import Config, Estimate, NoOptimumError, Report
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED
from gfnoma_env.evaluation.rollout import Policy, get_default_episode_count
from gfnoma_env.search.optimum import find_optimal_actions

FIXED_POWER = "best fixed power"
FRACTIONAL = "fractional power control"
TRAINED_POLICY = "trained policy"
CONTROL = "random policy's pool"

_STORED_METRICS = (
    *("throughput_bps", "reward_per_slot", "delivery", "delivery_per_layer"),
    *("energy_per_bit_j", "jain_index", "failures"),
)


class Row(NamedTuple):
    """One evaluated pool or policy.

    Attributes:
        report: Its metrics on `evaluate`'s default episodes.
        curve_report: Its metrics on the first `count_curve_episodes` of them.
        pool: Its pool, if it has one.
        subchannels: How its sub-channels are assigned.
        parameters: The tuned parameters of a comparator, by name.
    """

    report: Report
    curve_report: Report
    pool: Pool | None
    subchannels: str
    parameters: dict[str, float] | None = None


@dataclass(frozen=True)
class Comparison:
    """Pools and policies evaluated in one cell on common random numbers.

    Attributes:
        config: The cell.
        pool: The pool under study. Its `objective` scores every row.
        rows: The results by name. The first is that of `pool`.
        best_pool_name: The name of the searched pool.
        reference: The name of the optimum or, where there is none, of the searched pool.
    """

    config: Config
    pool: Pool
    rows: dict[str, Row]
    best_pool_name: str
    reference: str

    @property
    def subject(self) -> str:
        """The name of the row of `pool`."""
        return next(iter(self.rows))

    @property
    def objective(self) -> Objective:
        """The objective that scores every row."""
        return get_objective(self.config, self.pool.objective)

    @property
    def beats_fixed_power(self) -> bool:
        """Whether `pool` or the searched pool is significantly better than the best fixed power."""
        fixed = self.rows[FIXED_POWER]
        return any(
            row.pool != fixed.pool
            and self.objective.is_significantly_higher(row.report, fixed.report)
            for row in (self.rows[self.subject], self.rows[self.best_pool_name])
        )

    def get_score(self, name: str) -> Estimate:
        """Return a row's objective, in SI units."""
        return self.objective.estimate_score(self.rows[name].report)

    def compute_relative_score(self, name: str) -> float | None:
        """Return a row's score divided by the reference's, or None unless that is positive."""
        reference_score = self.get_score(self.reference).mean
        return self.get_score(name).mean / reference_score if reference_score > 0 else None

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values for the `findings` of `pool.json`."""
        return {
            "subchannels": self.rows[self.subject].subchannels,
            "reference": self.reference,
            "beats_fixed_power": self.beats_fixed_power,
            "as_deployed": {
                name: {
                    "power_w": row.pool.power_w if row.pool else None,
                    **(row.parameters or {}),
                    "subchannels": row.subchannels,
                    "score": self.get_score(name).mean,
                    "share_of_reference": self.compute_relative_score(name),
                    **{key: row.report.to_dict()[key] for key in _STORED_METRICS},
                }
                for name, row in self.rows.items()
            },
        }


def count_curve_episodes(config: Config) -> int:
    """Return the episodes for one point of a curve: the first sixteenth of `evaluate`'s."""
    return max(get_default_episode_count(limit_episode_length(config)) // 16, 2)


def compare_run(run: Run, objective: str | None, seed: int) -> Comparison:
    """Extract a run's pool, and add the run's policy and the control to its comparison."""
    config = limit_episode_length(run.config)
    episodes = count_curve_episodes(config)
    # With `learn_pool` a layer has only one level, so a short sample determines the pool.
    is_constant = getattr(run.settings, "learn_pool", False)
    pool = power_pool.extract_pool(
        run.policy(), config, seed=seed, episodes=4 * episodes if is_constant else None
    )
    pool = replace(pool, config=run.config, objective=objective)
    control = power_pool.extract_pool(
        RandomPolicy(config, seed), config, seed=seed, episodes=episodes
    )
    rows = {
        TRAINED_POLICY: _evaluate_policy(run.policy, config, "policy's"),
        CONTROL: evaluate_row(control, config, objective),
    }
    return compare_pool("extracted pool", pool, rows, config)


def compare_pool(name: str, pool: Pool, other_rows: dict[str, Row], config: Config) -> Comparison:
    """Evaluate `pool` and the comparators on its objective in `config`, with every packet sent."""
    config, objective = limit_episode_length(config).replace(allow_idle=False), pool.objective
    assignment = get_default_assignment(config, objective)
    evaluate_once = functools.cache(
        lambda power_w: evaluate_row(Pool(power_w, config), config, objective)
    )
    rows = {name: evaluate_once(pool.power_w)}
    if assignment == "planned":
        rows[f"{name}, random sub-channels"] = evaluate_row(pool, config, objective, "random")
    search = PoolSearch(config, objective=objective)
    reference = best_pool_name = "best pool" if search.is_exhaustive else "best pool found"
    rows |= other_rows | {
        FIXED_POWER: evaluate_once(get_powers_w(config, search.best_uniform_pool)),
        FRACTIONAL: evaluate_fractional_row(config, objective),
        best_pool_name: evaluate_once(get_powers_w(config, search.find_best_pool())),
    }
    if assignment == "planned" and (objective or is_scored_by_throughput(config)):
        with contextlib.suppress(NoOptimumError):
            cell = config.replace(observation="local")
            policy = ConstantPolicy(find_optimal_actions(cell, objective or "throughput", 0, None))
            rows["optimum"], reference = (
                _evaluate_policy(lambda: policy, cell, "planned"),
                "optimum",
            )
    return Comparison(config, pool, rows, best_pool_name, reference)


def evaluate_row(
    pool: Pool, config: Config, objective: str | None, subchannels: Assignment | None = None
) -> Row:
    """Evaluate a pool, by default with the sub-channel assignment of the cell and `objective`."""
    evaluate = functools.partial(
        power_pool.evaluate_pool,
        replace(pool, objective=objective),
        limit_episode_length(config),
        subchannels=subchannels,
    )
    report = evaluate()
    return Row(report, evaluate(episodes=count_curve_episodes(config)), pool, report.subchannels)


def evaluate_fractional_row(config: Config, objective: str | None) -> Row:
    """Tune fractional power control for `objective`, and evaluate it as a pool would be."""
    config = config.replace(observation="local")
    settings = FractionalSettings(get_default_assignment(config, objective), objective=objective)
    weights = FractionalPowerControl(config, settings, 0).search_parameters()
    seed = derive_seed(EVALUATION_SEED, "sub-channels")
    row = _evaluate_policy(
        lambda: FractionalPowerControl.build_policy(config, settings, weights, seed),
        config,
        settings.subchannels,
    )
    return row._replace(parameters={name: weights[name].item() for name in ("p0_dbm", "alpha")})


def _evaluate_policy(make_policy: Callable[[], Policy], config: Config, subchannels: str) -> Row:
    report, curve_report = (
        gfnoma_env.evaluate(make_policy(), config, episodes=episodes, with_optimum=False)
        for episodes in (None, count_curve_episodes(config))
    )
    return Row(report, curve_report, None, subchannels)
