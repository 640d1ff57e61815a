import functools
import itertools
import sys

import pytest

import gfnoma_env
from gfnoma_baselines.comparators import tuning
from gfnoma_baselines.comparators.scheduler.comparator import CentralScheduler
from gfnoma_baselines.experiments.benchmark import report

USER_MODULE = """
import numpy as np
import gfnoma_env

calls, failing_seeds = [], set()

def exceed_power_limit(observations):
    return np.full(observations.shape[:2], gfnoma_env.encode_actions("layered", 0, 7))

def pair_near_with_far(observations):
    actions = gfnoma_env.encode_actions("layered", [0, 1, 2, 3, 2, 3, 0, 1], [7] * 4 + [0] * 4)
    return np.tile(actions, (len(observations), 1))

def train(config, seed, total_slots, report):
    calls.append((seed, total_slots))
    if seed in failing_seeds:
        raise ZeroDivisionError("on purpose")
    optimum = pair_near_with_far
    for slots in range(0, total_slots, total_slots // 100):
        report(slots, exceed_power_limit if slots < total_slots / 2 else optimum)
    return optimum

train.privileges = ("=the answer",)

def use_min_power(config, seed, total_slots):
    subchannel = np.arange(config.num_agents) % config.num_subchannels
    actions = gfnoma_env.encode_actions(config, subchannel, 0)
    return lambda observations: np.tile(actions, (len(observations), 1))

def use_level(config, seed, total_slots, output_directory, level=0, note=""):
    (output_directory / "weights.txt").write_text(f"{seed} {level}")
    actions = gfnoma_env.encode_actions(config, np.arange(config.num_agents) % 4, level)
    return lambda observations: np.tile(actions, (len(observations), 1))

def count_steps(config, seed, total_slots, report, num_cells=64):
    env = gfnoma_env.batch_env(config, num_cells)
    for slots in range(total_slots):
        env.reset(seed)
        env.step(np.zeros((num_cells, config.num_agents), int))
        report(slots, pair_near_with_far)
    return pair_near_with_far

def sort_agents(config, seed, total_slots, declare=False):
    layout = gfnoma_env.observation_layout(config)
    def act(observations):
        cost = observations[..., layout["distance"]] - 2 * observations[..., layout["has_packet"]]
        rank = cost[..., 0].argsort(1).argsort(1)
        return gfnoma_env.encode_actions(config, np.where(rank < 4, rank, -1), 7)
    act.is_centralized = declare
    return act

def return_none(config, seed, total_slots): pass
def call_exit(config, seed, total_slots): raise SystemExit(3)
def exceed_budget(config, seed, total_slots, report): report(total_slots + 1, exceed_power_limit)
def take_one_argument(config): pass
"""
_module_names = (f"user_algorithm_{index}" for index in itertools.count())


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """The unique name of a user module in the current directory."""
    name = next(_module_names)
    (tmp_path / f"{name}.py").write_text(USER_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return name


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(report, "render_report", lambda *_: {})


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "encode_png", lambda figure: b"PNG")
    monkeypatch.setattr(report, "encode_pdf", lambda figure: b"PDF")


@pytest.fixture
def short_searches(monkeypatch):
    """Shorten the searches of the references, whose quality these tests do not depend on."""
    budget = tuning.SearchBudget(50_000, 12, 2)
    monkeypatch.setattr(tuning.TunedComparator, "get_search_budget", lambda self: budget)
    monkeypatch.setattr(CentralScheduler, "get_search_budget", lambda self: budget)
    monkeypatch.setattr(gfnoma_env, "optimum", find_optimum_once)


find_optimum_once = functools.cache(gfnoma_env.optimum)
