"""Helpers that run the examples and the manual's Python blocks."""

import atexit
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
OPTIONAL_LIBRARIES = ("agilerl", "benchmarl", "jax", "rllib", "torchrl")
"""Not in the dev install. Their examples and pages run under `make test-integrations`."""

_PYTHON_BLOCK = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MPLBACKEND": "agg", "PYTHONIOENCODING": "utf-8"}


def run_python(directory, *arguments):
    """Run a new interpreter with one thread and no display, and return its stdout."""
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=directory,
        env=os.environ | _ENVIRONMENT,
        capture_output=True,
        encoding="utf-8",
    )
    assert process.returncode == 0, process.stderr[-4000:]
    return process.stdout


def run_strict_script(directory, *argv):
    """Run a script with warnings as errors and return its stdout. On Linux, use the fork server."""
    if sys.platform != "linux":
        return run_python(directory, "-W", "error", *argv)
    server = _start_fork_server()
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        stream_paths = [os.devnull, stdout.name, stderr.name]
        request = {"directory": directory, "argv": argv, "stream_paths": stream_paths}
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        assert server.stdout.readline() == "0\n", stderr.read().decode()[-4000:]
        return stdout.read().decode()


@functools.cache
def _start_fork_server():
    server = subprocess.Popen(
        [sys.executable, "-W", "error", Path(__file__).with_name("fork_server.py")],
        env=os.environ | _ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(_stop_fork_server, server)
    return server


def _stop_fork_server(server):
    with server:
        server.terminate()  # Forks of this process may still hold its stdin open.


def extract_code(page):
    """Return a page's Python blocks at their original line numbers, for readable tracebacks."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in _PYTHON_BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n"))
        code += textwrap.dedent(block[2])
    return code


def run_page(directory, page, run_script=run_python):
    code = extract_code(page)
    assert code, f"{page} has no Python block"
    script = directory / f"page_{page.stem}.py"
    script.write_text(code, encoding="utf-8")
    run_script(directory, script)


def measure_percent_of_optimum(directory, example):
    """Train an example in full, and return the percentage of the optimum that it prints."""
    stdout = run_python(directory, ROOT / "examples" / f"{example}.py")
    percent = float(re.search(r"of (?:the )?optimum +([\d.]+)", stdout)[1])
    print(f"{example}: {percent:.1f}% of the optimum")
    return percent
