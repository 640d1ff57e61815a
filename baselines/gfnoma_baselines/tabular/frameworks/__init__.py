"""One module per framework, imported on demand because the solvers take seconds to import."""

import pkgutil

from gfnoma_baselines.tabular.frameworks.base import Framework
from gfnoma_env import validation

FRAMEWORKS = {
    "independent_q": "IndependentQ",
    "joint_action_q": "JointActionQ",
    "minimax_q": "MinimaxQ",
    "friend_or_foe_q": "FriendOrFoeQ",
    "nash_q": "NashQ",
    "stackelberg_q": "StackelbergQ",
    "mean_field_q": "MeanFieldQ",
}


def get_framework_class(name: str) -> type[Framework]:
    """Import and return the class of the framework `name`."""
    validation.Choice(FRAMEWORKS)("framework", name)
    return pkgutil.resolve_name(f"{__name__}.{name}:{FRAMEWORKS[name]}")
