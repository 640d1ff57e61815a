"""Run scripts in forks of one interpreter that has imported the slow third-party libraries.

Each line of stdin is a JSON request, and the reply is the script's exit code. The project's
packages are not preloaded, so every script imports them afresh.
"""

import gc
import importlib
import json
import os
import runpy
import sys
from pathlib import Path

PRELOADED_MODULES = ("numba", "torch", "torch._dynamo", "matplotlib.pyplot", "stable_baselines3")


def wait_for_request():
    """Serve requests. Return in each child process, and exit in the server at end of input."""
    for line in sys.stdin:
        child_id = os.fork()
        if child_id == 0:
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1]), flush=True)
    sys.exit()


def run_request(directory, argv, stream_paths):
    os.chdir(directory)
    for descriptor, path in enumerate(stream_paths):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    sys.argv, sys.path[0] = argv, str(Path(argv[0]).parent)
    runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    for module in PRELOADED_MODULES:
        importlib.import_module(module)
    gc.freeze()  # The children's collections and shutdown then skip the preloaded objects.
    run_request(**wait_for_request())
