"""The notice that explains the delay of a first start."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event

NOTICE = "gfnoma-env: compiling the simulator. This takes 10 to 30 s, and later starts reuse it."


def print_compilation_notice() -> None:
    """Print the notice if standard error is a terminal, so that logs and pipes stay clean."""
    if sys.stderr and sys.stderr.isatty():
        print(NOTICE, file=sys.stderr, flush=True)


class _CompileListener(event.Listener):
    has_printed = False

    def on_start(self, _: Any) -> None:
        if not self.has_printed:
            self.has_printed = True
            print_compilation_notice()

    def on_end(self, _: Any) -> None:
        pass


def announce_compilation() -> AbstractContextManager[Any]:
    """Return a context that prints the notice once if Numba compiles, but not on a cache hit."""
    return event.install_listener("numba:compile", _CompileListener())
