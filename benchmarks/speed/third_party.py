"""Third-party environments, wrappers and learners, as timing references."""

import itertools
import warnings

import gymnasium
import numpy as np
import step_functions

import gfnoma_env


class NoOpParallelEnv:
    """A PettingZoo step with no physics: it reads the actions and builds the same five dicts."""

    def __init__(self, config):
        env = gfnoma_env.parallel_env(config)
        self.agents, self.action_space, count = config.agents, env.action_space, config.num_agents
        self.observations = np.stack(list(env.reset()[0].values()))
        self.numbers, self.flags = np.random.default_rng(0).random((3, count)), np.ones(count, bool)
        self.actions, self.all_false = np.zeros(count, np.int64), dict.fromkeys(self.agents, False)

    def reset(self, seed=None):
        pass

    def step(self, actions):
        self.actions[:] = [actions[agent] for agent in self.agents]
        observations, rewards, infos = {}, {}, {}
        numbers, flags = self.numbers.tolist(), self.flags.tolist()
        rows = zip(self.agents, self.observations.copy(), *numbers, flags)  # noqa: B905
        for agent, observation, reward, rate_bps, sinr, decoded in rows:
            observations[agent], rewards[agent] = observation, reward
            infos[agent] = {"rate_bps": rate_bps, "sinr": sinr, "decoded": decoded}
        return observations, rewards, self.all_false.copy(), self.all_false.copy(), infos


def make_mpe2_step():
    from mpe2 import simple_spread_v4

    return step_functions.make_pettingzoo_step(simple_spread_v4.parallel_env(N=8, max_cycles=10**9))


def make_mobile_env_step():
    env = gymnasium.make("mobile_env:mobile-small-ma-v0").unwrapped
    return step_functions.make_gymnasium_step(
        env, itertools.cycle([env.action_space.sample() for _ in range(4)])
    )


def make_supersuit_step(config, num_cells):
    import supersuit

    vector_env = supersuit.pettingzoo_env_to_vec_env_v1(gfnoma_env.parallel_env(config))
    env = supersuit.concat_vec_envs_v1(vector_env, num_cells, base_class="stable_baselines3")
    return step_functions.make_vector_step(
        env, step_functions.cycle_random_actions(config, num_cells, np.ravel)
    )


def make_torchrl_wrapper_step(config, num_cells):
    from torchrl.envs import PettingZooWrapper, SerialEnv

    warnings.filterwarnings("ignore", "PettingZoo in TorchRL is tested")
    groups = {"devices": config.agents}
    env = SerialEnv(
        num_cells, lambda: PettingZooWrapper(gfnoma_env.parallel_env(config), group_map=groups)
    )
    return step_functions.make_torchrl_step(config, num_cells, env)


def make_sb3_dqn_trainer(settings):
    """Return a trainer in which, per slot, eight SB3 DQNs each act, store and update once."""
    from stable_baselines3 import DQN
    from stable_baselines3.common.logger import Logger

    env = gfnoma_env.batch_env(max_cycles=10**9)
    spaces = gymnasium.Env()
    spaces.observation_space, spaces.action_space = env.observation_space, env.action_space
    network = {"net_arch": list(settings.hidden_sizes)}
    models = [
        DQN(
            "MlpPolicy",
            spaces,
            buffer_size=settings.replay_size,
            policy_kwargs=network,
            device="cpu",
        )
        for _ in env.agents
    ]
    for model in models:
        model.set_logger(Logger(None, []))
    observations = env.reset(seed=0)

    def train_slots(slots):
        nonlocal observations
        for _ in range(slots):
            actions = [model.predict(observations[:, i])[0] for i, model in enumerate(models)]
            result = env.step(np.array(actions).T)
            for i, model in enumerate(models):
                transition = observations[:, i], result.observations[:, i], actions[i]
                model.replay_buffer.add(*transition, result.rewards[:, i], np.zeros(1), [{}])
                model.train(gradient_steps=1, batch_size=settings.batch_size)
            observations = result.observations

    return train_slots
