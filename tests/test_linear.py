"""The quicker linear layers, which are made here on any processor that has oneDNN."""

from copy import deepcopy

import pytest
import torch
from helpers import resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rlfb.policies import linear, tracing

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


@pytest.fixture(autouse=True, scope="module")
def on_any_processor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "onednn_is_quicker", lambda: True)
        yield


def values_and_gradients(network, x):
    y = network(x)
    (slope,) = torch.autograd.grad(y.square().mean(), x, create_graph=True)
    return y, slope, *torch.autograd.grad(y.mean() + slope.square().sum(), network.parameters())


@given(
    n_in=st.sampled_from([3, 64, 200]),
    batch=st.sampled_from([(), (1,), (300,), (20, 17)]),
    has_bias=st.booleans(),
    is_transposed=st.booleans(),
)
def test_values_and_first_and_second_derivatives_are_torchs(n_in, batch, has_bias, is_transposed):
    torch.manual_seed(0)
    stock = nn.Sequential(nn.Linear(n_in, 256, has_bias), nn.Tanh(), nn.Linear(256, 100, has_bias))
    linear.quicken_linear_layers(quick := deepcopy(stock))
    assert type(quick[0]) is (linear.NarrowLinear if n_in == 3 else linear.WideLinear)
    x = (torch.randn(n_in, *batch).movedim(0, -1) if is_transposed else torch.randn(*batch, n_in)).requires_grad_()
    torch.testing.assert_close(values_and_gradients(quick, x), values_and_gradients(stock, x), rtol=1e-4, atol=1e-5)


def test_an_output_can_be_changed_in_place():
    linear.quicken_linear_layers(layer := nn.Linear(128, 128))
    layer(torch.randn(256, 128)).relu_().sum().backward()
    assert layer.weight.grad.abs().sum() > 0


def test_a_run_with_wide_layers_is_the_same_traced_or_not_and_resumed(tmp_path, monkeypatch):
    job = "env=navigation algo=td3 n_envs=4 algo.net_arch=[128,128] algo.batch_size=256 algo.learning_starts=40"
    job += " algo.gradient_steps=2 algo.lr_schedule=constant env.max_episode_steps=10"
    train(tmp_path / "traced", f"{job} total_timesteps=240")
    resume(tmp_path / "traced", "total_timesteps=320")
    monkeypatch.setattr(tracing, "CALLS_BEFORE_RECORDING", 10**9)
    train(tmp_path / "plain", f"{job} total_timesteps=320")
    assert same_weights(weights(tmp_path / "traced"), weights(tmp_path / "plain"))
