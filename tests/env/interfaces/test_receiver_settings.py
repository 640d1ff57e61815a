"""Every interface reproduces `batch_env` under the receiver, traffic and feedback settings."""

import copy
import pickle

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env.adapters.epymarl import GymmaEnv
from gfnoma_env.adapters.sb3 import SB3VecEnv
from gfnoma_env.aec import GrantFreeAECEnv
from gfnoma_env.gym import GymEnv, GymVectorEnv
from gfnoma_env.parallel import GrantFreeEnv
from support.receiver_settings import OVERRIDES

CONSTRUCTORS = {
    "parallel": GrantFreeEnv,
    "aec": lambda config: GrantFreeAECEnv(GrantFreeEnv(config)),
    "gym": GymEnv,
    "vector": lambda config: GymVectorEnv(1, config),
    "gymma": GymmaEnv,
    "sb3": SB3VecEnv,
}


def run_slot(env, actions):
    """Return the flat observations, and the first device's reward."""
    if isinstance(env, GrantFreeEnv):
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        return np.ravel(list(observations.values())), rewards["device_0"]
    if isinstance(env, GrantFreeAECEnv):
        for action in actions:
            env.step(action)
        return np.ravel([env.observe(agent) for agent in env.agents]), env.rewards["device_0"]
    observations, rewards, *_ = env.step(
        actions[None] if isinstance(env, GymVectorEnv) else actions
    )
    return np.ravel(observations), np.ravel(rewards)[0]


@pytest.mark.parametrize("setting", OVERRIDES)
@pytest.mark.parametrize("interface", CONSTRUCTORS)
def test_interface_and_its_copies_equal_batch_env(interface, setting):
    config = gfnoma_env.scenario(**OVERRIDES[setting])
    env, batch = CONSTRUCTORS[interface](config), gfnoma_env.batch_env(config)
    batch.reset(seed=5)
    if interface == "sb3":
        env.seed(5)
        env.reset()
    else:
        env.reset(seed=5)
    joint_actions = np.random.default_rng(0).integers(config.num_actions, size=(9, 8))
    for slot, actions in enumerate(joint_actions):
        if slot == 3:
            env = copy.deepcopy(env)
        if slot == 6:
            env = pickle.loads(pickle.dumps(env))
        observations, reward = run_slot(env, actions)
        expected = batch.step(actions[None])
        np.testing.assert_array_equal(observations, expected.observations.ravel())
        assert reward == expected.rewards[0, 0]
