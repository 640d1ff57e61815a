"""`gfnoma list`."""

from rich.table import Table

from gfnoma_baselines import LEARNERS, registry
from gfnoma_baselines.cli._display import console, error_console
from gfnoma_env import SCENARIOS, InputError


def command() -> None:
    """List the scenarios and the algorithms."""
    scenarios = Table("scenario", "agents", "actions", "description")
    for name, (config, summary, _) in SCENARIOS.items():
        scenarios.add_row(name, str(config.num_agents), str(config.num_actions), summary)
    algorithms = Table("algorithm", "family", "description")
    for name, entry in LEARNERS.items():
        algorithms.add_row(name, entry.family, entry.summary)
    problems = []
    for name in registry.list_plugin_names():
        try:
            summary = (registry.get_learner_class(name).__doc__ or "").strip().partition("\n")[0]
        except InputError as error:
            problems.append(str(error))
        else:
            algorithms.add_row(name, "plug-in", summary)
    console.print(scenarios, algorithms)
    for problem in problems:
        error_console.print(f"gfnoma: warning: {problem}", soft_wrap=True)
