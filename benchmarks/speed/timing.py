"""Time and memory measurement, and Markdown output."""

import itertools
import subprocess
import sys
import time
import tracemalloc

import numpy as np


def time_interleaved(functions, rounds=41, round_s=0.05):
    """Return the seconds per call of each of `functions`, timed in interleaved rounds.

    The first function's result is its median time. The others are scaled by their median ratio to
    it within a round, which is robust to drift in the machine's speed.
    """
    calls = {name: _calibrate_call_count(round_s, function) for name, function in functions.items()}
    seconds = np.array(
        [
            [_time_calls(functions[name], count) for name, count in calls.items()]
            for _ in range(rounds)
        ]
    )
    medians = np.median(seconds / seconds[:, :1], 0) * np.median(seconds[:, 0])
    return dict(zip(functions, medians.tolist(), strict=True))


def _calibrate_call_count(seconds, function):
    function()
    end, calls = time.perf_counter() + seconds, 0
    while time.perf_counter() < end:
        function()
        calls += 1
    return calls


def _time_calls(function, calls):
    time.sleep(0.02)  # Let the previous function's idle threads stop spinning.
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def measure_peak_bytes(function):
    """Return the peak bytes that Python and NumPy allocate during `function()`."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_in_subprocess(program, environment=None):
    """Run `program`; return its wall time in seconds, peak resident bytes (Linux) and output."""
    program += """
import time
print(time.time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    start = time.time()
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    *output_words, end, peak_kib = output.split()
    return float(end) - start, 1024 * int(peak_kib), output_words


def print_table(title, header, rows):
    """Print a Markdown table row by row, with three significant digits."""
    print(f"\n## {title}\n")
    for row in itertools.chain([header, ["---"] + ["--:"] * (len(header) - 1)], rows):
        print("|", " | ".join(map(_format_value, row)), "|", flush=True)


def _format_value(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_comparison(title, seconds, unit, units_per_second):
    """Print each time, and its ratio to the first."""
    baseline_s = next(iter(seconds.values()))
    rows = (
        [name, time_s * units_per_second, f"{_format_value(time_s / baseline_s)}×"]
        for name, time_s in seconds.items()
    )
    print_table(title, ["", unit, "relative to the first"], rows)
