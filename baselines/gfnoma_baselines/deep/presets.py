"""Properties of a config that presets depend on. No preset depends on a scenario's name."""

from gfnoma_env import Config


def is_anonymous(config: Config) -> bool:
    """Return True if devices have no identity, which separate networks would give them."""
    return config.observation == "feedback"


def needs_coordination(config: Config) -> bool:
    """Return True if devices must randomise, and coordinate over the slots of an episode."""
    return is_anonymous(config) or config.reward == "age"


def has_shared_network(config: Config) -> bool:
    """Return True with random traffic, more than 32 agents, or `needs_coordination`."""
    return needs_coordination(config) or config.traffic != "saturated" or config.num_agents > 32
