"""`evaluate`: the metrics of any policy on common random numbers."""

from collections.abc import Callable
from typing import Any

from gfnoma_env import validation
from gfnoma_env.batch.metering import pause_metering
from gfnoma_env.config import scenarios
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError, NoOptimumError
from gfnoma_env.evaluation.metrics import EpisodeTotals, MetricsAccumulator
from gfnoma_env.evaluation.report import Report, build_report
from gfnoma_env.evaluation.rollout import (
    Policy,
    get_default_episode_count,
    run_episodes,
    validate_policy,
)
from gfnoma_env.search.optimum import find_optimum
from gfnoma_env.search.supported_settings import make_search_config

EVALUATION_SEED = 7_304_189_526_413_907
"""The default seed. It is large so that it differs from typical training seeds."""

_MAX_EPISODE_AGENTS = 1 << 27


def evaluate(
    policy: Policy,
    scenario: str | Config = "layered",
    *,
    seed: int = EVALUATION_SEED,
    episodes: int | None = None,
    batched: bool = True,
    decentralized: bool = False,
    with_optimum: bool | None = None,
    num_threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Report:
    """Evaluate a policy. Calls with equal `seed` and `episodes` use common random numbers.

    Args:
        policy: Maps observations `[cells, agents, features]` to actions `[cells, agents]`. Its
            optional `reset()` is called before each episode, and its optional
            `validate_config(config)` once, to reject a config that it was not trained for.
        scenario: A scenario's name, or a `Config`.
        seed: Episode i is cell i of `batch_env(...).reset(seed)`.
        episodes: The number of episodes: by default 1,024, or as few as 16 for a very large cell.
        batched: If False, the policy maps one cell's dict of observations to a dict of actions,
            as with `parallel_env`. The random numbers are the same.
        decentralized: If True, each agent's rows are permuted across cells for the whole episode,
            so a policy that reads other agents' rows sees unrelated cells. A policy that acts on
            each row's own history is unaffected. With `observation="feedback"`, the devices'
            positions on the agent axis are permuted too. It requires `batched=True`.
        with_optimum: Whether to report `share_of_optimum`. By default it is reported if an
            optimum exists and its search takes at most a few seconds. True runs a longer search.
        num_threads: The maximum number of simulator threads; by default one per core.
        progress: Called as `progress(done, total)` after each step. Both count slots over all
            episodes, including those of the optimum's rollout.
        **settings: Fields of `Config` to override.

    Returns:
        The metrics, with 95% confidence intervals.

    Raises:
        InputError: If an argument, a setting or an action is invalid.
        NoOptimumError: If `with_optimum` is True and `optimum` does not support the cell.
    """
    config = scenarios.scenario(scenario, **settings)
    validate_policy(policy)
    if hasattr(policy, "validate_config"):
        policy.validate_config(config)
    seed = validation.IntRange(0)("seed", seed)
    batched = validation.validate_bool("batched", batched)
    decentralized = validation.validate_bool("decentralized", decentralized)
    with_optimum = validation.Nullable(validation.validate_bool)("with_optimum", with_optimum)
    num_threads = validation.validate_thread_count("num_threads", num_threads)
    if progress is not None and not callable(progress):
        raise validation.make_value_error("progress", progress, "a function of (done, total)")
    max_episodes = _MAX_EPISODE_AGENTS // max(config.num_agents, config.num_layers)
    episodes = validation.Nullable(validation.IntRange(1, max_episodes))("episodes", episodes)
    episode_count = episodes or get_default_episode_count(config)
    if decentralized and not (batched and episode_count > 1):
        raise InputError(
            "decentralized=True permutes observations across cells, so it requires batched=True "
            f"and at least 2 episodes, got batched={batched} and episodes={episode_count}."
        )

    optimal_policy, no_optimum_because = None, None
    if with_optimum is not False:
        try:
            with pause_metering():
                optimal_policy = find_optimum(config, 0, num_threads, limit_cost=not with_optimum)
        except NoOptimumError as error:
            if with_optimum:
                raise
            no_optimum_because = str(error)

    done_slots, total_slots = 0, episode_count * config.max_cycles * (2 if optimal_policy else 1)

    def advance_progress(slot_count: int) -> None:
        nonlocal done_slots
        done_slots += slot_count
        if progress is not None:
            progress(done_slots, total_slots)

    def compute_totals(policy: Policy, config: Config, **options: bool) -> EpisodeTotals:
        accumulator = MetricsAccumulator(config)
        for _, step in run_episodes(
            policy,
            config,
            episode_count,
            seed,
            num_threads=num_threads,
            advance_progress=advance_progress,
            **options,
        ):
            accumulator.add_step(step)
        return accumulator.compute_totals()

    totals = compute_totals(policy, config, batched=batched, decentralized=decentralized)
    if optimal_policy:
        # The same channels, without the user's reward and observation callbacks.
        optimum_config = make_search_config(config).replace(max_cycles=config.max_cycles)
        with pause_metering():
            optimal_totals = compute_totals(optimal_policy, optimum_config)
        totals.sums["optimal_rate_bps"] = optimal_totals["rate_bps"]
    return build_report(totals, seed, no_optimum_because)
