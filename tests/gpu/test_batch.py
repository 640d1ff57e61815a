"""`batch_env(device="cuda")`."""

import copy
import pickle

import numpy as np
import pytest
import torch

import gfnoma_env
from gfnoma_env import InputError
from support.gpu_checks import CASES, assert_matches_cpu


@pytest.mark.parametrize("name", CASES)
def test_matches_the_cpu(gpu, name):
    assert_matches_cpu(CASES[name], cells=50 if gpu else 5000, slots=20)


@pytest.mark.parametrize("invalid", [-1, 32, 2**40, 0.5])
def test_a_rejected_step_changes_nothing(gpu, invalid):
    env = gfnoma_env.batch_env(num_cells=3, device="cuda")
    env.reset(seed=0)
    before, actions = env.snapshot(), np.zeros((3, 8), type(invalid))
    actions[2, 5] = invalid
    with pytest.raises(InputError, match="device_5 in cell 2"):
        env.step(torch.from_numpy(actions).to("cuda"))
    with pytest.raises(InputError, match=r"shape \(3, 7\)"):
        env.step(torch.zeros(3, 7, dtype=torch.int64, device="cuda"))
    np.testing.assert_equal(env.snapshot(), before)


def test_actions_in_any_form_and_copies_give_the_same_step(gpu):
    env = gfnoma_env.batch_env("sensor", 5, device=torch.device("cuda"))
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=(5, 12))
    env.step(actions)
    on_device = torch.from_numpy(actions).to("cuda")
    forms = [
        actions.tolist(),
        torch.from_numpy(actions),
        on_device.int(),
        on_device.T.contiguous().T,
    ]
    copies = [copy.deepcopy(env) for _ in forms] + [pickle.loads(pickle.dumps(env))]
    expected = env.step(on_device).observations
    for clone, form in zip(copies, [*forms, on_device.float()], strict=True):
        assert torch.equal(clone.step(form).observations, expected)


def test_user_functions_are_rejected(gpu):
    with pytest.raises(InputError, match=r"reward is a user function.*device='cpu'"):
        gfnoma_env.batch_env(reward=lambda out: out.rate_bps, device="cuda")


def test_an_old_driver_is_named(monkeypatch):
    driver = pytest.importorskip("cuda.bindings.driver")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (0, 11080))
    with pytest.raises(InputError, match="driver supports CUDA 11, but the kernels need CUDA 1"):
        gfnoma_env.batch_env(device="cuda")


def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match=r"device='cuda:99' cannot be used: .*GPU"):
        gfnoma_env.batch_env(device="cuda:99")


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "mps", 0, None])
def test_an_invalid_device_is_named(device):
    with pytest.raises(InputError, match="'cpu', 'cuda' or 'cuda:N'"):
        gfnoma_env.batch_env(device=device)
