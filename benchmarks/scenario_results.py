"""Measure each scenario's reference policies, and rewrite the table in its manual page.

    python benchmarks/scenario_results.py [SCENARIO ...] [--learners-only]

The measurements are stored in scenario_results.json. The learners' rows come from the benchmark's
packaged reference results; `--learners-only` refreshes them without measuring anything.
"""

import argparse
import contextlib
import json
import re
import statistics
from pathlib import Path

import numpy as np

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.comparators import tuning
from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.comparators.tuning import Interval
from gfnoma_baselines.experiments.benchmark import results
from gfnoma_env import Config
from gfnoma_env.evaluation.rollout import Policy

PAGES = Path(__file__).parents[1] / "docs" / "scenarios"
MEASUREMENTS_PATH = Path(__file__).with_suffix(".json")
PROTOCOLS = ("backoff", "pseudo_bayesian", "threshold_aloha", "reservation", "tdma")
LEARNERS = ("ippo", "ippo_feedforward", "ddqn")
SCHEDULER = "central_scheduler"

Row = dict[str, float]


class ObservationFreePolicy(tuning.ParametricPolicy):
    """A policy that has only a slot counter and private random numbers.

    Without `uses_timer`, it samples from a fixed action distribution. With it, the intervals
    between transmissions have the same mean, but are uniform within ± `jitter` of it, and each
    transmission repeats the last resource and level with `repeat_probability`.
    """

    def initialize_state(self, features: Features) -> None:
        levels = range(self.config.num_levels)
        weights = np.array([self.get_parameter(f"weight_{k}").clip(1e-9) for k in levels])
        self._level_cdf = (weights.cumsum(0) / weights.sum(0))[:-1]
        self._wait_slots = self.sample_uniforms(1)[0] / self.get_parameter("probability")
        self._resource, self._level = np.zeros((2, *self.shape))

    def compute_actions(self, features: Features) -> np.ndarray:
        access, repeat, resource, power = self.sample_uniforms(4)
        probability, uses_timer = map(self.get_parameter, ("probability", "uses_timer"))
        self._wait_slots -= 1
        transmits = np.where(uses_timer, self._wait_slots < 0, access < probability)
        jitter_slots = self.get_parameter("jitter") * (2 * access - 1) * (1 / probability - 1)
        self._wait_slots += transmits * (1 / probability + jitter_slots)
        repeats = (repeat < self.get_parameter("repeat_probability")) | ~transmits
        repeats &= self.slot > 0
        self._resource = np.where(repeats, self._resource, resource * self.config.num_resources)
        self._level = np.where(repeats, self._level, (power > self._level_cdf).sum(0))
        return self.encode_actions(transmits, self._resource, self._level)


def search_observation_free_policy(config: Config, uses_timer: bool) -> Policy:
    """Return the best `ObservationFreePolicy` that the cross-entropy method finds."""
    min_probability = min(config.num_resources / config.num_devices, 1) / 4
    space = {f"weight_{k}": Interval(-0.5, 1) for k in range(config.num_levels)} | {
        "probability": Interval(min_probability if config.allow_idle else 1, 1, True),
        "uses_timer": Interval(uses_timer, uses_timer),
        "jitter": Interval(0, uses_timer),
        "repeat_probability": Interval(0, uses_timer),
    }

    def make_policy(parameters: dict[str, np.ndarray], seed: int, count: int) -> Policy:
        return ObservationFreePolicy(config, parameters, seed, count)

    budget = tuning.SearchBudget(40_000_000, 40, 9)
    return make_policy(tuning.tune_parameters(config, make_policy, space, budget, 0), 1, 1)


def select_measure(config: Config) -> tuple[str, str, float, int]:
    """Return the heading, `Report` field, scale and decimal places of a scenario's measure."""
    if config.num_agents > config.num_devices:
        return "devices' reward per slot", "reward_per_slot", 1, 4
    if config.reward == "age":
        return "mean age in slots", "age_of_information_slots", 1, 2
    if config.traffic == "periodic":
        return "delivery ratio", "delivery", 1, 4
    if config.reward == "packets":
        return "packets per sub-channel", "packets_per_slot", 1 / config.num_subchannels, 3
    return "kbit/s", "throughput_bps", 1e-3, 1


def measure_policies(config: Config) -> dict[str, Row]:
    """Tune and evaluate each reference policy that supports `config`."""
    policies: dict[str, Policy] = {}
    is_game = config.num_agents > config.num_devices
    for name in ("random", "aloha", *PROTOCOLS, "rule", SCHEDULER):
        if name == "aloha" and not is_game:
            policies["fixed distribution"] = search_observation_free_policy(config, False)
            if config.allow_idle:
                policies["private timer"] = search_observation_free_policy(config, True)
        if name != "aloha" or not is_game:  # Tuning would also select the opponent's power.
            with contextlib.suppress(gfnoma_env.InputError):
                policies[name] = gfnoma_baselines.train(name, config).policy()
    _, field, scale, _ = select_measure(config)
    rows = {}
    for name, policy in policies.items():
        report = gfnoma_env.evaluate(policy, config, with_optimum=False, num_threads=1)
        estimate = getattr(report, field)
        rows[name] = {
            "value": estimate.mean * scale,
            "margin": estimate.margin * scale,
            "delivery": report.delivery.mean,
            "jain_index": report.jain_index.mean,
        }
    return {name: {k: round(float(v), 6) for k, v in row.items()} for name, row in rows.items()}


def read_learner_rows(scenario: str) -> dict[str, Row]:
    """Return the learners' medians over the seeds of the packaged reference results."""
    return {
        result.label: {
            field: statistics.median(getattr(run, field) for run in result.runs)
            for field in ("value", "delivery", "jain_index")
        }
        for result in results.read_reference_results()
        if result.scenario == scenario and result.label in LEARNERS
    }


def format_table(scenario: str, measured_rows: dict[str, Row]) -> str:
    """Return a scenario's Markdown table, with the learners before the central scheduler."""
    heading, field, _, decimals = select_measure(gfnoma_env.scenario(scenario))
    rows = {name: row for name, row in measured_rows.items() if name != SCHEDULER}
    rows |= read_learner_rows(scenario) | {SCHEDULER: measured_rows[SCHEDULER]}
    table = []
    for name, row in rows.items():
        label = f"observation-free: {name}" if " " in name else f"`{name}`"
        margin = f" ± {row['margin']:.{decimals}f}" if "margin" in row else ""
        cells = {"policy": label, heading: f"{row['value']:.{decimals}f}{margin}"}
        if "aloha" in rows:
            low, high = rows["aloha"]["value"], rows[SCHEDULER]["value"]
            cells["score"] = f"{(row['value'] - low) / (high - low):z.2f}".replace("-", "−")
            if field != "delivery" and field != "age_of_information_slots":
                cells["delivery ratio"] = f"{row['delivery']:.0%}"
            cells["Jain's index"] = f"{row['jain_index']:.2f}"
        table.append(cells)
    lines = [table[0].keys(), ["---"] * len(table[0]), *(cells.values() for cells in table)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(gfnoma_env.SCENARIOS))
    parser.add_argument("--learners-only", action="store_true")
    arguments = parser.parse_args()
    measurements = json.loads(MEASUREMENTS_PATH.read_text())
    for scenario in arguments.scenarios:
        if not arguments.learners_only:
            measurements[scenario] = measure_policies(gfnoma_env.scenario(scenario))
            MEASUREMENTS_PATH.write_text(json.dumps(measurements, indent=1) + "\n")
        table, path = format_table(scenario, measurements[scenario]), PAGES / f"{scenario}.md"
        print(f"{scenario}\n{table}", flush=True)
        page = path.read_text(encoding="utf-8")
        before, _, after = re.split(r"(?<=edit\. -->\n\n)|(?=\n<!-- End)", page)
        path.write_text(before + table + after, encoding="utf-8")


if __name__ == "__main__":
    main()
