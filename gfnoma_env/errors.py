"""The package's exception and warning types."""


class InputError(ValueError):
    """An invalid setting, action or file. The message names it and the allowed values."""


class NoOptimumError(InputError):
    """No fixed joint action is provably optimal in this cell, or the search is too large."""


class EpisodeError(RuntimeError):
    """A call that needs an episode in progress came before `reset` or after the last slot."""


class NoEffectWarning(UserWarning):
    """An overridden setting has no effect, given the other settings. The message says why."""
