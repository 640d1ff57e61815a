"""A user's network, and learners from other packages."""

import functools
import importlib
import itertools
import json

import numpy as np
import pytest
import torch
from torch import nn

import gfnoma_env
from gfnoma_baselines import load, load_run, train
from gfnoma_baselines.cli import _comparison, main
from gfnoma_baselines.experiments import benchmark
from gfnoma_baselines.experiments.benchmark import report
from gfnoma_env import InputError

TINY = {"num_cells": 4, "total_slots": 64}
CELL = {"num_devices": 2, "num_subchannels": 2, "max_cycles": 4}
USER_SOURCE = '''
import dataclasses
import numpy as np
from torch import nn
from gfnoma_baselines import Learner

class Network(nn.Sequential):
    def __init__(self, num_inputs):
        super().__init__(nn.Linear(num_inputs, 5), nn.Tanh())

@dataclasses.dataclass(frozen=True)
class Settings:
    actions: tuple = (0,)
    options: dict = dataclasses.field(default_factory=dict)

class Constant(Learner):
    """Repeats fixed actions."""
    num_iterations = 1
    get_default_settings = classmethod(lambda cls, config, preset: Settings())
    def run_iteration(self): return {"slots": 0, "reward": 0, "throughput_bps": 0}
    def get_state(self): return {}
    def load_state(self, state): pass
    def get_weights(self): return {"actions": np.array(self.settings.actions) + 0}
    @classmethod
    def build_policy(cls, config, settings, weights, seed):
        return lambda observations: np.resize(weights["actions"], observations.shape[:2])

class Incomplete(Learner): pass
'''
_module_names = (f"user_extension_{index}" for index in itertools.count())


@pytest.fixture
def module_name(tmp_path, monkeypatch):
    """The unique name of an importable module with `USER_SOURCE`."""
    name = next(_module_names)
    (tmp_path / f"{name}.py").write_text(USER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "render_report", lambda *_: {})
    monkeypatch.setattr(_comparison, "EVALUATION_COST", 256)
    monkeypatch.setattr(_comparison, "TUNING_COST", 0)
    return name


def install_distribution(directory, name, *entry_points):
    metadata = directory / f"{name}-1.2.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (metadata / "entry_points.txt").write_text("\n".join(["[gfnoma.learners]", *entry_points]))
    importlib.invalidate_caches()
    return metadata


def build_network(num_inputs, activation=nn.Tanh, width=5):
    frozen = nn.Linear(num_inputs, 7).requires_grad_(False)
    return nn.Sequential(frozen, nn.Linear(7, width), activation())


def raise_at_iteration_2(completed, *_):
    if completed == 2:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("algorithm", "scenario"),
    [
        *itertools.product(["ippo", "ddqn"], ["layered", "anonymous"]),
        *(
            pytest.param(name, "poisson", marks=pytest.mark.slow)
            for name in ("mappo", "qmix", "deep_mean_field_q")
        ),
    ],
)
def test_network_is_seeded_trained_resumed_and_loaded(algorithm, scenario, tmp_path):
    settings = TINY | {"network": build_network}
    settings |= {"rollout_steps": 2} if "ppo" in algorithm else {}
    start = functools.partial(train, algorithm, scenario, settings=settings, **CELL)
    global_state, initial = torch.get_rng_state(), []
    expected = start(callback=lambda state: initial.append(state.get_run().weights))
    assert torch.get_rng_state().equal(global_state)
    for suffix, is_trained in (("custom.0.0.weight", False), ("custom.0.1.weight", True)):
        name = next(name for name in expected.weights if name.endswith(suffix))
        assert (expected.weights[name] != initial[0][name]).any() == is_trained

    torch.rand(1)
    with pytest.raises(KeyboardInterrupt):
        start(out=tmp_path, checkpoint_s=0, progress=raise_at_iteration_2)
    np.testing.assert_equal(start(out=tmp_path, resume=True).weights, expected.weights)
    observations = gfnoma_env.batch_env(expected.config, 8).reset(seed=0)
    actions = load(tmp_path, network=build_network)(observations)
    np.testing.assert_array_equal(actions, expected.policy()(observations))


def test_run_needs_its_network_again(tmp_path):
    start = functools.partial(train, "dqn", out=tmp_path, **CELL)
    start(settings=TINY | {"network": build_network})
    assert load_run(tmp_path).metrics
    with pytest.raises(InputError, match=r"network is .*build_network, whose code is not stored"):
        load(tmp_path)
    with pytest.raises(InputError, match=r"trained with network=.*do not fit"):
        load(tmp_path, network=functools.partial(build_network, width=6))
    other_network = functools.partial(build_network, activation=nn.ReLU)
    with pytest.warns(UserWarning, match="other code or arguments"):
        load(tmp_path, network=other_network)
    with pytest.raises(InputError, match="another network"):
        start(settings=TINY | {"network": other_network}, resume=True)
    with pytest.raises(InputError, match=r"network=.*build_network', not None"):
        start(settings=TINY, resume=True)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(3, 3), "a class or function that builds"),
        (lambda width: None, "returned NoneType"),
        (lambda width: nn.Linear(width + 1, 4), "accepts float32 inputs"),
        (lambda width: nn.GRU(width, 4), "one float32 tensor .* got tuple"),
        (lambda width: nn.Sequential(nn.Linear(width, 64), nn.Dropout()), "only on that row"),
        (nn.BatchNorm1d, "only on that row"),
        (functools.cache(lambda width: nn.Linear(width, 4)), "reuses them"),
    ],
)
def test_invalid_network_raises(network, message):
    with pytest.raises(InputError, match=message):
        train("dqn", settings=TINY | {"network": network}, **CELL)


def test_pool_learner_rejects_a_network():
    with pytest.raises(InputError, match=r"network is .* None with learn_pool=True"):
        train("dqn", settings={"network": build_network, "learn_pool": True})


def test_hidden_sizes_beside_a_network_warns():
    with pytest.warns(UserWarning, match="hidden_sizes has no effect when network is set"):
        train("dqn", settings=TINY | {"network": build_network, "hidden_sizes": (3,)}, **CELL)


def test_commands_accept_a_network(module_name, capsys):
    option = ["--network", f"{module_name}.py:Network"]
    pairs = [f"{name}={value}" for name, value in (TINY | CELL | {"access": "oma"}).items()]
    main(["train", "ddqn", "--out", "run", *option, "--set", *pairs])
    main(["train", "dqn", "--out", "next", "--start-from", "run", *option, "--set", *pairs])
    main(["evaluate", "next", "--episodes", "2", *option])
    main(["watch", "next", "--text", "--slots", "1", *option])
    assert "dqn on layered, seed 0" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"--network FILE\.py:NAME"):
        main(["evaluate", "run"])


@pytest.mark.slow
def test_benchmark_recomputes_after_an_edit_of_the_network(module_name, tmp_path):
    def run_benchmark():
        network = importlib.import_module(module_name).Network
        hyperparameters = {"network": network, "num_cells": 4}
        result = benchmark.run(
            "dqn", "layered", seeds=1, budget=2e-6, hyperparameters=hyperparameters
        )
        assert not result.list_missing() or "superseded" in result.list_missing()[0]
        return result.reused_count

    assert [run_benchmark(), run_benchmark()] == [0, 1]
    (tmp_path / f"{module_name}.py").write_text(USER_SOURCE.replace("inputs, 5", "inputs, 6"))
    assert run_benchmark() == 0
    runs = map(load_run, tmp_path.glob("results/benchmark/jobs/layered/*/"))
    assert sorted(len(run.weights["custom.0.0.bias"]) for run in runs) == [5, 6]


def test_commands_accept_a_plugin(module_name, tmp_path, capsys):
    metadata = install_distribution(tmp_path, "acme", f"constant = {module_name}:Constant")
    main(["list"])
    assert "Repeats fixed actions." in capsys.readouterr().out
    command = ["train", "constant", "--out", "run", "--set", "actions=[1,2]", "access=oma"]
    main([*command, "max_cycles=2"])
    main([*command, "max_cycles=2", "--resume"])
    main(["watch", "run", "--text"])
    capsys.readouterr()
    main(["evaluate", "run", "--json", "--episodes", "2"])
    config = load_run("run").config
    expected = gfnoma_env.evaluate(lambda _: np.tile([1, 2], (2, 4)), config, episodes=2)
    assert json.loads(capsys.readouterr().out) == json.loads(json.dumps(expected.to_dict()))
    assert load_run("run").settings.actions == (1, 2)
    (metadata / "entry_points.txt").unlink()
    with pytest.raises(InputError, match=r"package acme 1\.2, which is not installed"):
        load("run")


@pytest.mark.slow
def test_benchmark_recomputes_after_an_edit_of_the_plugin(module_name, tmp_path):
    def run_benchmark():
        outcome = benchmark.run("constant", "layered", seeds=1)
        return outcome.reused_count, outcome.results[0].runs[0].value

    install_distribution(tmp_path, "acme", f"constant = {module_name}:Constant")
    _, value = run_benchmark()
    assert run_benchmark() == (1, value)
    source = USER_SOURCE.replace("actions) + 0", "actions) + np.arange(8) * 4")
    (tmp_path / f"{module_name}.py").write_text(source)
    reused_count, edited_value = run_benchmark()
    assert reused_count == 0
    assert edited_value > value


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("ippo", "MODULE:Constant", "registered by gfnoma-env and by acme 1.2"),
        ("twice", "MODULE:Constant", "registered by acme 1.2 and by other 1.2"),
        ("broken", "absent_module:Learner", "cannot be imported: ModuleNotFoundError"),
        ("broken", "MODULE:Network", "not a subclass of gfnoma_baselines.Learner"),
        ("broken", "MODULE:Incomplete", "does not implement build_policy"),
    ],
)
def test_invalid_plugin_affects_only_its_name(module_name, tmp_path, capsys, name, target, message):
    install_distribution(tmp_path, "acme", f"{name} = {target.replace('MODULE', module_name)}")
    install_distribution(tmp_path, "other", f"twice = {module_name}:Constant")
    for command in (["train", name], ["benchmark", "--algorithm", name]):
        with pytest.raises(SystemExit, match=message):
            main(command)
    main(["list"])
    assert message in capsys.readouterr().err
    assert train("random", **CELL).metrics
