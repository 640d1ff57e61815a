"""Side-by-side timings of this package and third-party equivalents."""

import functools
import importlib.util

import reference_combiners
import reference_slot
import step_functions
import sweeps
import third_party
from timing import print_comparison, time_interleaved

from gfnoma_env import Config
from gfnoma_env.adapters.view import INFO_FIELDS

UNTRUNCATED_CONFIG = Config(max_cycles=10**9)


def benchmark_pettingzoo():
    functions = {
        "`parallel_env`": step_functions.make_parallel_step(UNTRUNCATED_CONFIG),
        "the same dicts, with no physics": step_functions.make_pettingzoo_step(
            third_party.NoOpParallelEnv(UNTRUNCATED_CONFIG)
        ),
        "mpe2's `simple_spread`, 8 agents": third_party.make_mpe2_step(),
        "mobile-env's small scenario, 5 agents": third_party.make_mobile_env_step(),
    }
    print_comparison("One PettingZoo step on `layered`", time_interleaved(functions), "µs", 1e6)


def _compare_batch(title, config, num_cells, reference_steps, rounds=41):
    gfnoma_steps = {
        "`batch_env`": step_functions.make_batch_step(config, num_cells),
        "`batch_env`, one thread": step_functions.make_batch_step(config, num_cells, num_threads=1),
    }
    print_comparison(
        f"{num_cells:,} cells of {title}",
        time_interleaved(gfnoma_steps | reference_steps, rounds),
        "ns per slot",
        1e9 / num_cells,
    )


def benchmark_batch(num_cells=4096):
    steps = reference_slot.make_jax_steps(num_cells, "cpu")
    steps |= reference_slot.make_numpy_steps(num_cells)
    _compare_batch("`layered`", reference_slot.CONFIG, num_cells, steps)


def benchmark_jax_adapter(num_cells=4096):
    import jax_scans

    print_comparison(
        f"`lax.scan` over {num_cells:,} cells of `layered`",
        time_interleaved(jax_scans.make_scans(num_cells), rounds=15),
        "ns per slot",
        1e9 / num_cells / jax_scans.SLOT_COUNT,
    )


def benchmark_antennas(num_cells=4096):
    steps = reference_combiners.make_jax_steps(num_cells)
    steps |= reference_combiners.make_sionna_steps(num_cells)
    title = "8 devices on 2 sub-channels, with 4 antennas and MMSE-SIC"
    _compare_batch(title, reference_combiners.CONFIG, num_cells, steps, rounds=15)
    sweeps.benchmark_antenna_growth()


def benchmark_adapters(num_cells=256):
    config = Config()
    steps_by_library = {
        "Stable-Baselines3": {
            "`SB3VecEnv`": step_functions.make_sb3_step(config, num_cells),
            "with three `info_keywords`": step_functions.make_sb3_step(
                config, num_cells, info_keywords=INFO_FIELDS
            ),
            "SuperSuit": third_party.make_supersuit_step(config, num_cells),
        },
        "Gymnasium": {
            "`GymVectorEnv`": step_functions.make_gym_vector_step(config, num_cells),
            "`SyncVectorEnv`": step_functions.make_gym_vector_step(config, num_cells, "sync"),
        },
    }
    if importlib.util.find_spec("torchrl"):
        steps_by_library["TorchRL"] = {
            "`TorchRLEnv`": step_functions.make_torchrl_step(config, num_cells),
            "`PettingZooWrapper` in `SerialEnv`": third_party.make_torchrl_wrapper_step(
                config, num_cells
            ),
        }
    for library, functions in steps_by_library.items():
        print_comparison(
            f"{library}, {num_cells} cells", time_interleaved(functions, 5, 0.2), "µs per step", 1e6
        )


def benchmark_dqn():
    from gfnoma_baselines.deep.algorithms.dqn import DQN
    from gfnoma_baselines.deep.torch_utils import use_torch_threads

    settings = DQN.get_default_settings(Config(), "paper")
    for num_threads in (1, 2):
        with use_torch_threads(num_threads):
            learner = DQN(Config(), settings, 0)
            functions = {
                "`dqn --preset paper`": functools.partial(learner.learn, 10),
                "eight SB3 DQNs": functools.partial(third_party.make_sb3_dqn_trainer(settings), 10),
            }
            title = f"A slot and an update of all eight agents, on {num_threads} torch thread(s)"
            print_comparison(title, time_interleaved(functions, 21, 0.1), "ms", 1e3 / 10)
