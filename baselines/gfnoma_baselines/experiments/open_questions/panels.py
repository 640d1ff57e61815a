"""One panel for each open question. All but the cost use `poisson`, with every packet sent."""

from collections.abc import Callable, Sequence

import numpy as np

import gfnoma_env
from gfnoma_baselines.experiments.open_questions import measurements
from gfnoma_baselines.experiments.open_questions.measurements import Measurement
from gfnoma_baselines.experiments.paper.common import compute_gain_percent
from gfnoma_baselines.experiments.paper.panel import Panel, Plot, Series
from gfnoma_baselines.experiments.paper.runner import ExperimentRunner, Record, SeedResults
from gfnoma_baselines.open_loop.objective import OBJECTIVES
from gfnoma_env import Config

CELL = gfnoma_env.scenario("poisson", allow_idle=False)
ANTENNA_COUNTS = (1, 2, 4, 8)
PILOT_LENGTHS = {"perfect estimates": None, "4 pilot symbols": 4}
DRIFTS: dict[str, Sequence[float]] = {
    "arrival_rate": (4, 8, 12, 16, 24, 32),
    "noise_dbm": (-100, -95, -90, -85, -80),
    "path_loss_exponent": (3.6, 3.8, 4, 4.2, 4.4),
}
TRAINING_DEVICE_COUNTS = (4, 8, 16, 32, 64)
OPTIMUM_DEVICE_COUNTS = (4, 6, 8, 10)


def _repeat_seeds(
    runner: ExperimentRunner, function: Callable[..., Record], config: Config, **arguments: object
) -> list[Measurement]:
    return [
        Measurement(function, config, arguments | {"seed": seed})
        for seed in range(runner.seed_count)
    ]


def _list_learning_jobs(
    runner: ExperimentRunner, config: Config, objective: str
) -> list[Measurement]:
    return _repeat_seeds(
        runner, measurements.learn_pool, config, objective=objective, budget=runner.budget
    )


def _list_search_jobs(config: Config, is_uniform: bool) -> list[Measurement]:
    return [Measurement(measurements.search_pool, config, {"is_uniform": is_uniform})]


def _summarize_pool(name: str, results: SeedResults) -> dict[str, np.ndarray | float]:
    return {
        f"{name}: layer {layer} (W)": power_w
        for layer, power_w in enumerate(results["power_w"].T, start=1)
    }


def vary_antennas(runner: ExperimentRunner) -> Panel:
    """Design a pool for throughput with each number of antennas and quality of estimates."""
    jobs: dict[tuple[str, int, str], list[Measurement]] = {}
    for estimates, pilot_length in PILOT_LENGTHS.items():
        for count in ANTENNA_COUNTS:
            config = CELL.replace(num_antennas=count, pilot_length=pilot_length)
            jobs |= {
                (estimates, count, "DDQN's pool"): _list_learning_jobs(
                    runner, config, "throughput"
                ),
                (estimates, count, "best pool"): _list_search_jobs(config, False),
                (estimates, count, "best fixed power"): _list_search_jobs(config, True),
                (estimates, count, "random policy's pool"): _repeat_seeds(
                    runner, measurements.extract_random_pool, config
                ),
            }
    results, panel = runner.run_jobs(jobs), Panel([])
    styles = {
        "DDQN's pool": ("C0", "-"),
        "best pool": ("k", ":"),
        "best fixed power": ("C2", "--"),
        "random policy's pool": ("0.5", "-."),
    }
    gains = []
    for estimates, color in zip(PILOT_LENGTHS, ("C0", "C1"), strict=True):
        kbps = {
            name: np.stack([results[estimates, n, name]["kbps"] for n in ANTENNA_COUNTS], 1)
            for name in styles
        }
        series = [Series(name, ANTENNA_COUNTS, kbps[name], *styles[name]) for name in styles]
        panel.plots.append(Plot(estimates.capitalize(), "antennas", series, x_scale="log"))
        gain = compute_gain_percent(kbps["DDQN's pool"], kbps["best fixed power"])
        gains.append(Series(estimates, ANTENNA_COUNTS, gain, color))
        panel.summary |= gains[-1].label_points("{name}, A = {x}: gain over fixed power (%)")
        for count in ANTENNA_COUNTS:
            best = results[estimates, count, "best pool"]
            panel.summary |= _summarize_pool(f"{estimates}, A = {count}, best pool", best)
    panel.plots.append(
        Plot("DDQN's pool over fixed power", "antennas", gains, "gain (%)", x_scale="log")
    )
    return panel


def compare_objectives(runner: ExperimentRunner) -> Panel:
    """Design a pool for each objective, and measure each in all the others' terms."""
    results = runner.run_jobs(
        {name: _list_learning_jobs(runner, CELL, name) for name in OBJECTIVES}
    )
    layers = np.arange(1, CELL.num_layers + 1)
    panel = Panel(
        [
            Plot("DDQN's pools", "layer", [], "transmit power (W)"),
            Plot("Delivery", "layer", [], "delivered (% of packets)", y_scale="log"),
            Plot("Energy", "layer", [], "energy per delivered packet (mJ)", y_scale="log"),
        ]
    )
    for index, (name, result) in enumerate(results.items()):
        power_w, delivery = result["power_w"], result["layer_delivery"]
        energy_j = power_w * CELL.slot_s / np.where(delivery, delivery, np.nan)
        for plot, values in zip(
            panel.plots, (power_w, 100 * delivery, 1e3 * energy_j), strict=True
        ):
            plot.series.append(Series(name, layers, values, f"C{index}"))
        panel.summary |= {
            f"{name}: throughput (kbit/s)": result["kbps"],
            f"{name}: delivery (%)": 100 * result["delivery"],
            f"{name}: worst layer's delivery (%)": 100 * delivery.min(1),
            f"{name}: energy per bit (uJ)": 1e6 * result["energy_per_bit_j"],
            f"{name}: worst layer's energy per delivered packet (mJ)": 1e3 * energy_j.max(1),
        }
    return panel


def drift_cell(runner: ExperimentRunner) -> Panel:
    """Move one setting away from the cell that DDQN designed for, and refine its pool there."""
    designs = runner.run_jobs({0: _list_learning_jobs(runner, CELL, "throughput")})[0]
    pools_w, jobs = designs["power_w"].tolist(), {}
    for setting, values in DRIFTS.items():
        for value in values:
            config = CELL.replace(**{setting: value})
            jobs[setting, value, "best pool"] = _list_search_jobs(config, False)
            jobs[setting, value, "unchanged pool"] = [
                Measurement(measurements.measure_pool, config, {"power_w": power_w})
                for power_w in pools_w
            ]
            jobs[setting, value, "refined pool"] = [
                Measurement(
                    measurements.refine_pool,
                    config,
                    {"power_w": power_w, "seed": seed, "budget": runner.budget},
                )
                for seed, power_w in enumerate(pools_w)
            ]
    results, panel = runner.run_jobs(jobs), Panel([])
    for setting, values in DRIFTS.items():
        series = []
        for name, color in {"unchanged pool": "C1", "refined pool": "C0"}.items():
            ratios = [
                results[setting, value, name]["kbps"] / results[setting, value, "best pool"]["kbps"]
                for value in values
            ]
            series.append(Series(name, values, 100 * np.stack(ratios, 1), color))
            panel.summary |= series[-1].label_points(setting + " = {x}: {name} (% of best pool)")
        title = f"Designed for {setting} = {getattr(CELL, setting):g}"
        panel.plots.append(Plot(title, setting, series, "throughput (% of the best pool's)"))
    return panel


def measure_cost(runner: ExperimentRunner) -> Panel:
    """Time training and the exact search against the number of devices, in the paper's cell."""
    learners = {
        "DDQN, the paper's networks": ("paper", "paper", False),
        "DDQN, tuned": ("layered", "tuned", False),
        "DDQN with learn_pool": ("layered", "tuned", True),
    }
    jobs = {
        (name, count): _repeat_seeds(
            runner,
            measurements.time_training,
            gfnoma_env.scenario(scenario, num_devices=count),
            preset=preset,
            learn_pool=learn_pool,
        )
        for name, (scenario, preset, learn_pool) in learners.items()
        for count in TRAINING_DEVICE_COUNTS
    } | {
        ("optimum", count): _repeat_seeds(
            runner, measurements.time_optimum, Config(num_devices=count)
        )
        for count in OPTIMUM_DEVICE_COUNTS
    }
    results, panel, series = runner.run_jobs(jobs), Panel([]), []
    for index, name in enumerate(learners):
        counts = TRAINING_DEVICE_COUNTS
        cpu_us = 1e6 * np.stack([results[name, count]["cpu_s"] for count in counts], 1)
        series.append(Series(name, counts, cpu_us, f"C{index}"))
        exponents = np.polyfit(np.log(counts[-3:]), np.log(cpu_us[:, -3:]).T, 1)[0]
        panel.summary[f"{name}: exponent of N from {counts[-3]} devices"] = exponents
    panel.plots.append(Plot("Training", "devices", series, "CPU time per slot (µs)", "log", "log"))
    cpu_s = np.stack([results["optimum", count]["cpu_s"] for count in OPTIMUM_DEVICE_COUNTS], 1)
    search = Series("optimum", OPTIMUM_DEVICE_COUNTS, cpu_s, "k")
    panel.plots.append(Plot("Exact search", "devices", [search], "CPU time (s)", y_scale="log"))
    panel.summary |= search.label_points("{name}, {x} devices (CPU s)")
    return panel


QUESTIONS: dict[str, Callable[[ExperimentRunner], Panel]] = {
    "antennas": vary_antennas,
    "fairness": compare_objectives,
    "drift": drift_cell,
    "cost": measure_cost,
}
