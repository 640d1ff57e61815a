"""The scenarios' versioned ids in other libraries' registries."""

import gymnasium
import pettingzoo

from gfnoma_env.config.scenarios import SCENARIOS


def register() -> None:
    """Register every scenario. Importing `gfnoma_env` calls this; entry points load lazily."""
    for name, scenario in SCENARIOS.items():
        stem, version, arguments = f"gfnoma/{name}", f"v{scenario.version}", {"scenario": name}
        # No max_episode_steps: its TimeLimit wrapper would cut off a larger max_cycles.
        for infix, learners in (("", "device"), ("-single", "device_0")):
            gymnasium.register(
                f"{stem}{infix}-{version}",
                "gfnoma_env.gym:GymEnv",
                vector_entry_point="gfnoma_env.gym:GymVectorEnv",
                kwargs=arguments | {"learners": learners},
            )
        gymnasium.register(
            f"{stem}-gymma-{version}",
            "gfnoma_env.adapters.epymarl:GymmaEnv",
            disable_env_checker=True,  # It warns about the list of rewards that gymma requires.
            kwargs=arguments,
        )
        if hasattr(pettingzoo, "register"):  # PettingZoo has a registry from 1.27 on.
            for kind, factory in (("parallel", "parallel_env"), ("aec", "env")):
                entry_point = f"gfnoma_env:{factory}"
                pettingzoo.register(kind, f"{stem}-{version}", entry_point, kwargs=arguments)
