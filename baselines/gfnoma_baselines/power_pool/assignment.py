"""How the devices of a deployed pool are assigned to sub-channels."""

from typing import Literal, cast, get_args

from gfnoma_baselines.open_loop.objective import get_objective
from gfnoma_env import Config, NoOptimumError, validation
from gfnoma_env.search.partitions import Subsets
from gfnoma_env.search.supported_settings import make_search_config

Assignment = Literal["planned", "random"]
"""The fixed assignment that is best for the objective, or a uniform sample in each slot."""

validate_assignment = validation.Choice(get_args(Assignment))


def get_default_assignment(config: Config, objective: str | None = None) -> Assignment:
    """Return "planned" if an exact search can assign sub-channels for `objective`, else "random".

    That requires a cell with an optimum. It excludes the fairness objectives and, with
    `objective=None`, rewards other than throughput.
    """
    if get_objective(config, objective).combine_layers:
        return "random"
    try:
        Subsets(make_search_config(config))
    except NoOptimumError:
        return "random"
    return "planned" if objective or config.reward in ("throughput", "paper") else "random"


def resolve_assignment(
    config: Config, subchannels: str | None, objective: str | None
) -> Assignment:
    """Validate a `subchannels` argument, in which None selects the cell's default."""
    if subchannels is None:
        return get_default_assignment(config, objective)
    is_fairness = get_objective(config, objective).combine_layers
    if validate_assignment("subchannels", subchannels) == "planned" and is_fairness:
        raise NoOptimumError(
            f"objective={objective!r} is not a sum over devices, so sub-channels cannot be planned "
            "for it. Set subchannels='random'."
        )
    return cast(Assignment, subchannels)


def get_planning_objective(objective: str | None) -> str:
    """Return the objective that plans sub-channels. Under a pool, no plan changes the energy."""
    return "throughput" if objective is None or objective == "energy_efficiency" else objective
