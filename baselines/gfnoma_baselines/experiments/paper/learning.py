"""Figs. 5 and 6(a): convergence, loss and learning rates."""

import gfnoma_env
from gfnoma_baselines.experiments.paper.common import (
    COLORS,
    LAYERED,
    TUNED,
    compute_gain_percent,
    compute_optimum_kbps,
    make_curve,
    make_reference_line,
)
from gfnoma_baselines.experiments.paper.panel import Panel, Plot
from gfnoma_baselines.experiments.paper.runner import Experiment, ExperimentRunner

_PAPER = gfnoma_env.scenario("paper")
_AS_WRITTEN = {name: Experiment(name.lower(), _PAPER, "paper") for name in TUNED}
_VARIANTS = {"As written": _AS_WRITTEN, "Tuned": TUNED}
_LEARNING_RATES = (1e-4, 1e-3, 1e-2)


def compare_dqn_with_ddqn(runner: ExperimentRunner) -> Panel:
    """Build Fig. 5(a), with the paper's MDP and hyperparameters and with the tuned ones."""
    optimum_kbps = compute_optimum_kbps(LAYERED)
    panel = Panel([], {"optimum (kbit/s)": optimum_kbps})
    for variant, experiments in _VARIANTS.items():
        results = runner.run(experiments)
        series = [make_curve(name, results[name], COLORS[name]) for name in results]
        series.append(make_reference_line("optimum", optimum_kbps, series[0]))
        panel.plots.append(Plot(variant, "slots", series))
        for name in results:
            percent = 100 * results[name]["kbps"] / optimum_kbps
            panel.summary[f"{variant}: {name} (% of optimum)"] = percent
        gain = compute_gain_percent(results["DDQN"]["kbps"], results["DQN"]["kbps"])
        panel.summary[f"{variant}: DDQN over DQN (%)"] = gain

    ablation = runner.run_experiment(Experiment("ddqn", _PAPER))
    panel.plots[1].series.append(make_curve("DDQN on the paper's MDP", ablation, "C2", "--"))
    percent = 100 * ablation["kbps"] / optimum_kbps
    panel.summary["Tuned, on the paper's MDP: DDQN (% of optimum)"] = percent
    return panel


def plot_loss(runner: ExperimentRunner) -> Panel:
    """Build Fig. 5(b): DDQN's squared TD error, averaged over the agents."""
    panel = Panel([])
    for variant, experiments in _VARIANTS.items():
        results = runner.run_experiment(experiments["DDQN"])
        series = [make_curve("DDQN", results, COLORS["DDQN"], metric="loss")]
        panel.plots.append(Plot(variant, "slots", series, "mean squared error", y_scale="log"))
        losses, slots = results["loss"], results["slots"][0]
        peak_fraction = slots[losses.argmax(1)] / slots[-1]
        panel.summary[f"{variant}: peak of the loss (% of the run)"] = 100 * peak_fraction
        panel.summary[f"{variant}: last loss (% of the peak)"] = 100 * losses[:, -1] / losses.max(1)
    return panel


def compare_learning_rates(runner: ExperimentRunner) -> Panel:
    """Build Fig. 6(a), with the tuned DDQN."""
    results = runner.run(
        {
            f"rate {rate:g}": Experiment("ddqn", LAYERED, settings={"learning_rate": rate})
            for rate in _LEARNING_RATES
        }
    )
    optimum_kbps = compute_optimum_kbps(LAYERED)
    series = [make_curve(name, results[name], f"C{index}") for index, name in enumerate(results)]
    series.append(make_reference_line("optimum", optimum_kbps, series[0]))
    return Panel(
        [Plot("Learning rates", "slots", series)],
        {f"{name} (% of optimum)": 100 * results[name]["kbps"] / optimum_kbps for name in results},
    )
