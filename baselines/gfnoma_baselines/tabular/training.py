"""Training of any framework on a PettingZoo `ParallelEnv` with discrete spaces."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from pettingzoo import AECEnv, ParallelEnv

from gfnoma_baselines.tabular.discretiser import Discretiser
from gfnoma_baselines.tabular.frameworks import get_framework_class
from gfnoma_baselines.tabular.loop import TrainingLoop, validate_game
from gfnoma_baselines.tabular.result import Result
from gfnoma_baselines.tabular.settings import Settings
from gfnoma_baselines.tabular.sources.batch import get_role_teams
from gfnoma_baselines.tabular.sources.parallel import ParallelSource, StateIndex
from gfnoma_baselines.tabular.spaces import KeyFunction, make_action_decoder, make_key_function
from gfnoma_env import Config, InputError, validation
from gfnoma_env.parallel import GrantFreeEnv

_VALIDATION_STEPS = 1000


def train(
    framework: str,
    env: ParallelEnv,
    *,
    seed: int = 0,
    discretise: KeyFunction | None = None,
    **settings: Any,
) -> Result:
    """Train all agents of `env` with one of the seven frameworks.

    Args:
        framework: A name in `FRAMEWORKS`, such as `"minimax_q"`.
        env: An environment with discrete observations and actions, or a `gfnoma_env` environment.
        seed: The seed of the exploration and of the environment's first reset.
        discretise: A function from an observation to a hashable state, for other spaces.
        **settings: Fields of `Settings`, such as `steps`, `gamma`, `foes` and `leader`.

    Returns:
        The learned values and strategies.

    Raises:
        InputError: If an argument is invalid, or the framework does not support the game.
    """
    field_names = [field.name for field in fields(Settings)]
    for name in settings.keys() - field_names:
        raise validation.make_unknown_name_error("setting", name, field_names)
    framework_class, options = get_framework_class(framework), Settings(**settings)
    seed = validation.IntRange(0)("seed", seed)
    validation.Nullable(validation.InstanceOf(Callable, "a function"))("discretise", discretise)
    if isinstance(env, AECEnv):
        raise InputError("env must be a ParallelEnv: see pettingzoo.utils.aec_to_parallel.")
    if not hasattr(env, "possible_agents"):
        raise validation.make_value_error("env", env, "a PettingZoo ParallelEnv")
    agents, config = list(env.possible_agents), _get_config(env)
    decoders, num_actions, key_functions, num_keys = {}, {}, {}, {}
    for agent in agents:
        decoders[agent], num_actions[agent] = make_action_decoder(env.action_space(agent), agent)
    role_teams = get_role_teams(config) if config else []
    algorithm = framework_class(agents, list(num_actions.values()), options, role_teams)
    for agent in agents:
        key_functions[agent], num_keys[agent] = (
            _select_key_function(env, agent, config) if discretise is None else (discretise, 1)
        )
    observers = [[agents[index] for index in table] for table in algorithm.observers]
    # An estimate: a table's agents usually observe one state, and a step visits at most one.
    algorithm.validate_size(
        sum(min(max(num_keys[agent] for agent in table), options.steps) for table in observers)
    )
    validation_source = ParallelSource(env, StateIndex(key_functions, observers), decoders, seed)
    validate_game(algorithm, validation_source, min(_VALIDATION_STEPS, options.steps))

    states, loop = StateIndex(key_functions, observers), TrainingLoop(algorithm, seed)
    loop.run_steps(ParallelSource(env, states, decoders, seed), options.steps)
    return Result(algorithm.game, loop.tables, states, decoders)


def _get_config(env: ParallelEnv) -> Config | None:
    """Return the config of a possibly wrapped `GrantFreeEnv` with unchanged agents, else None."""
    inner = env.unwrapped
    is_builtin = isinstance(inner, GrantFreeEnv) and inner.possible_agents == env.possible_agents
    return inner.config if is_builtin else None


def _select_key_function(
    env: ParallelEnv, agent: str, config: Config | None
) -> tuple[KeyFunction, int]:
    """Return the default key function of `agent`, and its number of keys."""
    space = env.observation_space(agent)
    if config and space == env.unwrapped.observation_space(agent):
        discretiser = Discretiser(config)
        return partial(_discretise_observation, discretiser), discretiser.num_states
    return make_key_function(space, agent)


def _discretise_observation(discretiser: Discretiser, observation: ArrayLike) -> int:
    return int(discretiser(observation))
