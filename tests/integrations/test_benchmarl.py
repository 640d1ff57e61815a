"""BenchMARL's experiments on the task of each scenario."""

import pytest
import torch
from benchmarl.algorithms import IqlConfig, MappoConfig, QmixConfig
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.envs import check_env_specs

import gfnoma_env
from gfnoma_env.adapters.benchmarl import BenchMARLTask
from support.manual import ROOT, measure_percent_of_optimum, run_page
from support.trajectories import (
    CELL_COUNT,
    SEED,
    SLOT_COUNT,
    are_all_different,
    are_equal,
    parametrize_scenarios,
    record_episodes,
)


class StateRecorder(Callback):
    """Keeps the first states of the training and the evaluation cells."""

    def on_batch_collected(self, batch):
        self.training = batch["state"][:, 0]

    def on_evaluation_end(self, rollouts):
        self.evaluation = torch.stack([rollout["state"][0] for rollout in rollouts])


def run_experiment(task, directory, algorithm=MappoConfig, seed=0, callbacks=None):
    config = ExperimentConfig.get_from_yaml()
    config.on_policy_n_envs_per_worker = config.off_policy_n_envs_per_worker = 2
    config.on_policy_collected_frames_per_batch = config.off_policy_collected_frames_per_batch = 6
    config.on_policy_minibatch_size = config.off_policy_train_batch_size = 6
    config.on_policy_n_minibatch_iters = config.off_policy_n_optimizer_steps = 1
    config.max_n_frames = config.evaluation_interval = config.off_policy_memory_size = 6
    config.evaluation_episodes, config.loggers, config.save_folder = 2, [], str(directory)
    model = MlpConfig.get_from_yaml()
    model.num_cells = [8]
    experiment = Experiment(
        task, algorithm.get_from_yaml(), model, seed, config, callbacks=callbacks
    )
    experiment.run()
    return experiment


@parametrize_scenarios
@pytest.mark.parametrize("algorithm", [MappoConfig, QmixConfig, IqlConfig])
def test_experiment_trains_every_role(name, algorithm, tmp_path):
    devices = min(gfnoma_env.scenario(name).num_devices, 128)  # QMIX takes 6 GB at 1,024.
    experiment = run_experiment(
        BenchMARLTask(name, max_cycles=3, num_devices=devices), tmp_path, algorithm
    )
    assert experiment.total_frames == 6 and experiment.task_name == name
    agents = [agent for group in experiment.group_map.values() for agent in group]
    assert agents == gfnoma_env.scenario(name, num_devices=devices).agents


def test_return_state_false_omits_the_state_spec(tmp_path):
    assert (
        run_experiment(BenchMARLTask(max_cycles=3, return_state=False), tmp_path).state_spec is None
    )


def test_every_cell_differs_and_a_seed_repeats_the_experiment(tmp_path):
    task, observed = BenchMARLTask(max_cycles=3), []
    for seed in (0, 0, 1):
        recorder = StateRecorder()
        run_experiment(task, tmp_path, seed=seed, callbacks=[recorder])
        observed.append(torch.cat([recorder.training, recorder.evaluation]))
    assert are_equal(observed[0], observed[1]) and are_all_different(torch.cat(observed[1:]))


@parametrize_scenarios
def test_task_env_passes_the_checker_and_equals_the_batch(name):
    env = BenchMARLTask(name, max_cycles=SLOT_COUNT).get_env_fun(CELL_COUNT, False, 0, "cpu")()
    check_env_specs(env)
    env.set_seed(SEED)
    data, episode = env.reset(), record_episodes(name)[0]
    sizes = [len(agents) for agents in env.group_map.values()]
    for actions, step in zip(episode.actions, episode.steps, strict=True):
        for group, learner_actions in zip(
            env.group_map, torch.tensor(actions).split(sizes, 1), strict=True
        ):
            data[group, "action"] = learner_actions
        results, data = env.step_and_maybe_reset(data)
        rewards = torch.cat([results["next", group, "reward"] for group in env.group_map], 1)
        assert are_equal(rewards[..., 0], step.rewards)


def test_invalid_setting_raises_in_the_constructor():
    with pytest.raises(gfnoma_env.InputError, match="Did you mean 'num_devices'"):
        BenchMARLTask(num_device=3)


def test_page_runs(tmp_path):
    run_page(tmp_path, ROOT / "docs/libraries/benchmarl.md")


def test_example_learns(tmp_path):
    assert measure_percent_of_optimum(tmp_path, "benchmarl_mappo") >= 70
