"""The columns of each feature in an observation and in the global state."""

from itertools import accumulate

from gfnoma_env.config import scenarios
from gfnoma_env.config.hooks import Observer
from gfnoma_env.config.schema import Config
from gfnoma_env.spaces.features import list_feature_names, list_feedback_feature_names


def observation_layout(scenario: str | Config) -> dict[str, slice]:
    """Return the layout of the built-in observation.

    Args:
        scenario: A scenario's name, or a `Config`. With an `Observer`, the layout is that of the
            local observation that its function receives.

    Returns:
        Each feature's slice of the last axis of an observation, in column order.
    """
    config = scenarios.scenario(scenario)
    if config.observation == "rates":
        return _assign_columns({"last_rates": config.num_devices})
    gains = {"last_gains": config.num_subchannels if config.fading_correlation else 0}
    if config.observation == "feedback":
        vectors = dict.fromkeys(
            ("last_resource", "decoded_counts", "failures"), config.num_resources
        )
        scalars = dict.fromkeys(list_feedback_feature_names(config), 1)
        return _assign_columns(scalars | gains | vectors)
    return _assign_columns(
        {
            **dict.fromkeys(list_feature_names(config), 1),
            **gains,
            "decoded_counts": config.num_subchannels,
            "role": 2 if config.num_agents > config.num_devices else 0,
            "index": (config.num_agents - 1).bit_length(),
        }
    )


def state_layout(scenario: str | Config) -> dict[str, slice]:
    """Return the layout of `state()`.

    Args:
        scenario: A scenario's name, or a `Config`.

    Returns:
        Each feature's slice of the last axis, in column order. Most hold one value per agent.
    """
    config = scenarios.scenario(scenario)
    num_agents = config.num_agents
    return _assign_columns(
        {
            **dict.fromkeys([*list_feature_names(config), "distance", "path_gain"], num_agents),
            "last_gains": num_agents * config.num_subchannels if config.fading_correlation else 0,
            "progress": 1,
        }
    )


def count_observation_features(config: Config) -> int:
    """Return the length of one agent's observation, an `Observer`'s included."""
    if isinstance(config.observation, Observer):
        return config.observation.space.shape[0]
    return get_layout_width(observation_layout(config))


def get_layout_width(layout: dict[str, slice]) -> int:
    """Return the length of the vector that `layout` describes."""
    return max(columns.stop for columns in layout.values())


def _assign_columns(widths: dict[str, int]) -> dict[str, slice]:
    ends = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: slice(end - width, end) for (name, width), end in ends if width}
