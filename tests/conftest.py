"""Settings for the whole suite. --hypothesis-profile=long tries 10,000 cases per property."""

from hypothesis import HealthCheck, Phase, settings

quick = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", quick)
settings.register_profile("unshrunk", settings(quick, phases=[Phase.explicit, Phase.generate]))
settings.register_profile("long", settings(quick, max_examples=10_000, derandomize=False))
settings.load_profile("quick")
