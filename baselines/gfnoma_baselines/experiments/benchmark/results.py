"""Benchmark measurements, and the format of job files and of the reference results."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from gfnoma_baselines.experiments.benchmark import protocol
from gfnoma_baselines.storage import files, runs

REFERENCE_PATH = Path(__file__).with_name("reference.json")


@dataclass(frozen=True)
class RunMetrics:
    """The measurements of one trained policy. The fields with defaults are new in protocol 2.

    Attributes:
        seed: The training seed.
        value: The task's objective on the scoring episodes.
        curve_value: The objective on the curve episodes.
        curve: Pairs of training slots and the objective on the curve episodes.
        delivery: The packet delivery ratio. It and the next two are None without packets.
        delivery_per_layer: The delivery ratio of each layer, from the base station outwards.
        jain_index: Jain's index of the devices' throughputs.
        cpu_s: The CPU time of training, excluding the curve's evaluations.
        validation_value: The objective on the validation episodes.
        used_slots: The metered slots of training, or the highest count passed to `report`.
        held_out: The objective in each held-out variant.
        is_centralized: Whether the policy declared `is_centralized`.
    """

    seed: int
    value: float
    curve_value: float
    curve: tuple[tuple[int, float], ...]
    delivery: float | None
    delivery_per_layer: tuple[float | None, ...]
    jain_index: float | None
    cpu_s: float
    validation_value: float | None = None
    used_slots: int = 0
    held_out: dict[str, float] = field(default_factory=dict)
    is_centralized: bool = False


@dataclass(frozen=True)
class Result:
    """One algorithm's runs on one scenario, with one set of hyperparameters.

    Attributes:
        scenario: The task's name.
        algorithm: A built-in name, or `module:function`.
        total_slots: The training budget, or 0 if the algorithm has none.
        privileges: The information it uses that is unavailable to a device.
        settings: All hyperparameters of a built-in algorithm, or a user function's source digest.
        versions: The versions of Python and of the packages.
        runs: The measurements of each seed.
        hyperparameters: The hyperparameters that the user gave.
        tuned: The names of those that are axes of a grid.
        budget: The factor on the protocol's slots.
        config: The serialised `Config`; None in the reference results.
        source_digest: The digest of gfnoma-env's source code.
        module_digests: The digests of the user's modules.
        protocol: The protocol version, which a file stores once.
        files: The output directory's files, in transit from a remote worker. Never stored as JSON.
    """

    scenario: str
    algorithm: str
    total_slots: int
    privileges: tuple[str, ...]
    settings: dict[str, object]
    versions: dict[str, str]
    runs: tuple[RunMetrics, ...]
    hyperparameters: dict[str, object] = field(default_factory=dict)
    tuned: tuple[str, ...] = ()
    budget: float = 1.0
    config: dict[str, object] | None = None
    source_digest: str = ""
    module_digests: dict[str, str] = field(default_factory=dict)
    protocol: int = protocol.VERSION
    files: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)

    @property
    def label(self) -> str:
        """A variant's name, or the algorithm and its hyperparameters. A grid has one label."""
        for name, variant in protocol.ALGORITHM_VARIANTS.items():
            if variant == (self.algorithm, self.hyperparameters) and not self.tuned:
                return name
        parts = [
            f"{name} tuned" if name in self.tuned else f"{name}={value}"
            for name, value in sorted(self.hyperparameters.items())
        ]
        return f"{self.algorithm} ({', '.join(parts)})" if parts else self.algorithm

    @property
    def is_over_budget(self) -> bool:
        """Whether a run used more than `BUDGET_TOLERANCE` times its budget."""
        used_slots = max(run.used_slots for run in self.runs)
        return 0 < protocol.BUDGET_TOLERANCE * self.total_slots < used_slots


_RESULT_ADAPTER = TypeAdapter(Result)


def merge_results(results: Sequence[Result]) -> list[Result]:
    """Merge the results that differ only in their runs, and sort the runs by seed."""
    merged: dict[str, Result] = {}
    for result in results:
        result = dataclasses.replace(result, files={})
        key = json.dumps(vars(result) | {"runs": None}, sort_keys=True)
        by_seed = {run.seed: run for run in merged.get(key, result).runs + result.runs}
        merged[key] = dataclasses.replace(result, runs=tuple(map(by_seed.pop, sorted(by_seed))))
    return list(merged.values())


def encode_results(results: Sequence[Result]) -> bytes:
    """Encode results of one protocol as JSON, with one line per result."""
    (version,) = {result.protocol for result in results}
    lines = ",\n".join(
        json.dumps(
            _RESULT_ADAPTER.dump_python(r, exclude={"protocol", "files"}, exclude_defaults=True)
        )
        for r in results
    )
    return f'{{"protocol": {version}, "results": [\n{lines}\n]}}\n'.encode()


def read_results(path: Path) -> list[Result]:
    """Read a job file or the reference results, of this protocol or an earlier one.

    Raises:
        InputError: If the file is missing or corrupt.
    """
    stored = files.read_json(path)
    with runs.report_corrupt_file(path):
        version = stored["protocol"]
        if version not in range(1, protocol.VERSION + 1):
            raise ValueError(f"protocol is {version!r}, expected at most {protocol.VERSION}.")
        documents = (document | {"protocol": version} for document in stored["results"])
        return list(map(_RESULT_ADAPTER.validate_python, documents))


def read_reference_results() -> list[Result]:
    """Return the packaged results of the current protocol."""
    return [r for r in read_results(REFERENCE_PATH) if r.protocol == protocol.VERSION]
