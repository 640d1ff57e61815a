"""MAPPO in BenchMARL. Its logs go to a temporary directory unless --out is given."""

import argparse
import tempfile

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.envs import ExplorationType, set_exploration_type

import gfnoma_env
from gfnoma_env.adapters.benchmarl import BenchMARLTask

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", help="an existing directory for BenchMARL's logs")
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()

config = ExperimentConfig.get_from_yaml()
config.gamma = 0.0  # In `layered` an action has no effect on later slots.
config.lr, config.share_policy_params = 5e-3, False
config.on_policy_n_envs_per_worker = 200
config.on_policy_collected_frames_per_batch = config.on_policy_minibatch_size = 2000
config.on_policy_n_minibatch_iters = 4
config.max_n_frames = 4000 if args.quick else 240_000
config.loggers, config.render = ["csv"], False
model = MlpConfig.get_from_yaml()
model.num_cells = [32]
task = BenchMARLTask("layered", max_cycles=10)  # So that each batch logs a complete episode.

with tempfile.TemporaryDirectory() as temporary_directory:
    config.save_folder = args.out or temporary_directory
    experiment = Experiment(task, MappoConfig.get_from_yaml(), model, args.seed, config)
    experiment.run()


@torch.no_grad()
def policy(observations):
    group = TensorDict({"observation": torch.from_numpy(observations)}, observations.shape[:2])
    with set_exploration_type(ExplorationType.MODE):
        return experiment.policy(TensorDict({"devices": group}, len(group)))["devices", "action"]


print(gfnoma_env.evaluate(policy, "layered"))
