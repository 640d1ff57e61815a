"""Factories of functions that step one slot of an interface, and reset at the end of an episode.

Actions cycle through four pre-sampled random arrays.
"""

import itertools

import gymnasium
import numpy as np

import gfnoma_env


def cycle_random_actions(config, num_cells, convert=lambda actions: actions):
    """Return an infinite iterator of `convert(actions[cells, agents])`."""
    shape = (4, num_cells, config.num_agents)
    samples = np.random.default_rng(0).integers(config.num_actions, size=shape)
    return itertools.cycle([convert(actions) for actions in samples])


def make_batch_step(config, num_cells, convert=lambda actions: actions, **options):
    env = gfnoma_env.batch_env(config, num_cells, **options)
    actions = cycle_random_actions(config, num_cells, convert)

    def step():
        if not env.slots_left:
            env.reset()
        return env.step(next(actions))

    return step


def make_batch_step_with_state(config, num_cells):
    env, actions = gfnoma_env.batch_env(config, num_cells), cycle_random_actions(config, num_cells)

    def step():
        if not env.slots_left:
            env.reset()
        return env.step(next(actions)), env.state()

    return step


def make_pettingzoo_step(env):
    """Return the step function of a PettingZoo `ParallelEnv`."""
    env.reset(seed=0)
    actions = itertools.cycle(
        [{agent: int(env.action_space(agent).sample()) for agent in env.agents} for _ in range(4)]
    )
    return lambda: env.step(next(actions)) if env.agents else env.reset()


def make_parallel_step(config):
    return make_pettingzoo_step(gfnoma_env.parallel_env(config))


def make_aec_step(config):
    env, actions = gfnoma_env.env(config), cycle_random_actions(config, 1, lambda a: a[0].tolist())
    env.reset()

    def step():
        if env.truncations[env.agent_selection]:
            env.reset()
        for action in next(actions):
            env.last()
            env.step(action)

    return step


def make_gymnasium_step(env, actions):
    """Return the step function of a Gymnasium `Env`."""
    env.reset(seed=0)

    def step():
        _, _, terminated, truncated, _ = env.step(next(actions))
        if truncated or terminated:
            env.reset()

    return step


def _make_registered_step(config, name, agents):
    env = gymnasium.make(f"gfnoma/layered{name}-v0", scenario=config)
    return make_gymnasium_step(
        env, cycle_random_actions(config, 1, lambda actions: actions[0, agents])
    )


def make_gym_step(config):
    return _make_registered_step(config, "", config.roles["device"])


def make_single_agent_step(config):
    return _make_registered_step(config, "-single", 0)


def make_epymarl_step(config):
    return _make_registered_step(config, "-gymma", config.roles["device"])


def make_agilerl_step(config):
    from gfnoma_env.adapters.agilerl import agilerl_env

    return make_pettingzoo_step(agilerl_env(config))


def make_rllib_step(config):
    from gfnoma_env.adapters.rllib import RLlibEnv

    env = RLlibEnv({"scenario": config})
    actions = cycle_random_actions(config, 1, lambda a: dict(zip(config.agents, a[0], strict=True)))
    env.reset()
    return lambda: env.step(next(actions))[3]["__all__"] and env.reset()


def make_vector_step(env, actions):
    """Return the step function of a vector environment with autoreset."""
    env.reset()
    return lambda: env.step(next(actions))


def make_gym_vector_step(config, num_cells, mode=None):
    env = gymnasium.make_vec("gfnoma/layered-v0", num_cells, mode, scenario=config)
    return make_vector_step(
        env, cycle_random_actions(config, num_cells, lambda a: a[:, config.roles["device"]])
    )


def make_sb3_step(config, num_cells, **options):
    from gfnoma_env.adapters.sb3 import SB3VecEnv

    return make_vector_step(
        SB3VecEnv(config, num_cells, **options), cycle_random_actions(config, num_cells, np.ravel)
    )


def make_torchrl_step(config, num_cells, env=None):
    import torch

    from gfnoma_env.adapters.torchrl import GROUPS, TorchRLEnv

    env = TorchRLEnv(config, num_cells) if env is None else env
    data, actions = env.reset(), cycle_random_actions(config, num_cells, torch.from_numpy)

    def step():
        nonlocal data
        joint_actions = next(actions)
        for role, span in config.roles.items():
            data[GROUPS[role], "action"] = joint_actions[:, span]
        _, data = env.step_and_maybe_reset(data)

    return step


SINGLE_CELL_FACTORIES = {
    "`parallel_env`": make_parallel_step,
    "`env` (AEC)": make_aec_step,
    "Gymnasium": make_gym_step,
    "Gymnasium, one agent": make_single_agent_step,
    "EPyMARL": make_epymarl_step,
    "AgileRL": make_agilerl_step,
    "RLlib": make_rllib_step,
    "`batch_env`": lambda config: make_batch_step(config, 1),
}
BATCH_FACTORIES = {
    "`batch_env`": make_batch_step,
    "with `state()`": make_batch_step_with_state,
    "Gymnasium vector": make_gym_vector_step,
    "Stable-Baselines3": make_sb3_step,
    "TorchRL, BenchMARL": make_torchrl_step,
}
