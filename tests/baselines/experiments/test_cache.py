"""Cached results are reused exactly when the code and inputs that determine them are unchanged."""

import functools
import importlib
import sys

import pytest

from gfnoma_baselines.experiments import benchmark, job_cache
from gfnoma_baselines.experiments.benchmark import algorithms, protocol
from gfnoma_baselines.experiments.benchmark.job import BenchmarkJob
from gfnoma_env import Config, InputError

ONE_SLOT = {"max_cycles": 1}
RAISING_MODULE = "{}\ndef train(config, seed, total_slots): raise ValueError({})\n"

pytestmark = pytest.mark.usefixtures("no_report", "short_searches")


def run_benchmark(algorithm, **options):
    defaults = {"scenarios": "layered", "out": "out", "seeds": 1, "settings": ONE_SLOT}
    return benchmark.run(algorithm, **defaults | options)


def test_rerun_computes_only_missing_jobs(user_module, tmp_path):
    name = f"{user_module}:train"
    algorithms.load_algorithm(name)
    module = sys.modules[user_module]

    def get_trained_seeds(**options):
        module.calls.clear()
        run_benchmark(name, **{"seeds": 3} | options)
        return [seed for seed, _ in module.calls]

    module.failing_seeds.add(101)
    first = run_benchmark(name, seeds=3)
    assert first.failures == {f"{name} on layered, seed 101": "ZeroDivisionError: on purpose"}
    assert [run.seed for run in first.results[0].runs] == [100, 102]
    assert f'{user_module}.py", line' in (tmp_path / "out/failures.txt").read_text()
    module.failing_seeds.clear()
    assert get_trained_seeds() == [101]
    assert not (tmp_path / "out/failures.txt").exists()
    assert get_trained_seeds() == []
    assert get_trained_seeds(seeds=4) == [103]
    (corrupt,) = tmp_path.glob(f"out/jobs/layered/{user_module}_train-102-*.json")
    corrupt.write_text(corrupt.read_text().replace('"value"', '"other"'))
    assert get_trained_seeds() == [102]
    assert get_trained_seeds(seeds=1, overwrite=True) == [100]
    assert get_trained_seeds(seeds=1, budget=0.5) == [100]
    assert get_trained_seeds(seeds=1, settings={"max_cycles": 2}) == [100]
    assert "5 cached jobs were reused" in str(run_benchmark(name, seeds=3))
    with (tmp_path / f"{user_module}.py").open("a") as file:
        file.write("# edited")
    assert run_benchmark(name).reused_count == 2  # aloha and optimum


def test_edit_to_the_package_invalidates_the_cache(user_module, tmp_path, monkeypatch):
    source = tmp_path / "package/simulator/stages/channel.py"
    source.parent.mkdir(parents=True)
    source.write_text("gain = 1")
    monkeypatch.setattr(job_cache, "_PACKAGE_DIRECTORIES", (tmp_path / "package",))

    def count_reused_after_restart():
        monkeypatch.setattr(job_cache, "_IMPORTED_SOURCE_DIGEST", job_cache.compute_source_digest())
        return run_benchmark("random").reused_count

    assert [count_reused_after_restart(), count_reused_after_restart()] == [0, 3]
    source.write_text("gain = 2")
    with pytest.raises(InputError, match="source changed after it was imported"):
        run_benchmark("random")
    assert count_reused_after_restart() == 0


def test_callback_arguments_are_part_of_the_key(user_module):
    def compute_reward(outcome, weight):
        return weight * outcome.power_w

    def count_reused(weight):
        config = Config(reward=functools.partial(compute_reward, weight=weight))
        return run_benchmark("random", scenarios=config).reused_count

    assert [count_reused(weight) for weight in (1, 2, 1)] == [0, 0, 3]


def test_edited_dependency_is_imported_again(user_module, tmp_path):
    helper = tmp_path / f"{user_module}_helper.py"
    source = RAISING_MODULE.format(f"from {helper.stem} import RATE", "RATE")
    (tmp_path / f"{user_module}.py").write_text(source)
    digests = []
    for rate in (1, 2):
        helper.write_text(f"RATE = {rate}")
        failures = run_benchmark(f"{user_module}:train").failures
        assert list(failures.values()) == [f"ValueError: {rate}"]
        digests.append(algorithms.load_algorithm(f"{user_module}:train").module_digests)
    assert digests[0] != digests[1]


def test_function_imported_before_an_edit_is_not_run_under_the_new_digest(user_module, tmp_path):
    path = tmp_path / f"{user_module}.py"
    path.write_text(RAISING_MODULE.format("", 1))
    sys.path.insert(0, str(tmp_path))
    train = importlib.import_module(user_module).train
    path.write_text(RAISING_MODULE.format("", 2))
    for _ in range(2):
        assert list(run_benchmark(train).failures.values()) == ["ValueError: 2"]


def test_worker_verifies_the_user_module_and_the_package(user_module, tmp_path):
    (task,) = protocol.make_tasks(["layered"], 1, ONE_SLOT)
    spec = algorithms.make_spec(algorithms.load_algorithm(f"{user_module}:use_min_power"), task)
    job = BenchmarkJob(task, spec, 0)
    with pytest.raises(job_cache.JobError, match="Install the same code on every machine"):
        job_cache._run_verified(job, "0" * 64)
    (tmp_path / f"{user_module}.py").write_text(RAISING_MODULE.format("", 1))
    ((_, result, error),) = job_cache.JobCache(tmp_path / "cache", workers=1).run({0: job})
    assert result is None
    assert f"another version of {user_module}" in str(error)
    assert not (tmp_path / "cache").exists()
