"""What a spawned process imports. It cannot rely on the name `tests`, which mobile-env takes."""

import numpy as np


def run_five_slots(env):
    actions = np.indices((env.num_cells, 8))[1] * 4
    return [env.step(actions).rewards.sum() for _ in range(5)]
