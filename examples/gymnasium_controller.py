"""One controller of all devices on Gymnasium's vector API, by the cross-entropy method."""

import argparse

import gymnasium
import numpy as np

import gfnoma_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()

envs = gymnasium.make_vec("gfnoma/layered-v0", num_envs=512, max_cycles=20)
devices, num_actions = envs.config.num_devices, envs.config.num_actions
probabilities = np.full((devices, num_actions), 1 / num_actions)
rng = np.random.default_rng(args.seed)

for generation in range(2 if args.quick else 100):
    # Each cell tries one joint action for an episode.
    actions = np.stack(
        [rng.choice(num_actions, envs.num_envs, p=row) for row in probabilities], axis=1
    )
    envs.reset(seed=None if generation else args.seed)
    returns = sum(envs.step(actions)[1] for _ in range(envs.config.max_cycles))
    elite_actions = actions[np.argsort(returns)[-50:]]
    probabilities += 0.2 * (np.eye(num_actions)[elite_actions].mean(0) - probabilities)

best_actions = probabilities.argmax(-1)
print(
    gfnoma_env.evaluate(
        lambda observations: np.tile(best_actions, (len(observations), 1)), "layered"
    )
)
