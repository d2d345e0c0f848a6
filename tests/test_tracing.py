import subprocess
import sys

import pytest
import torch
from helpers import SMALL_OFF_POLICY, metrics, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st

from rlfb.policies import tracing
from rlfb.policies.optimizer import FlatAdam, rate_tensor
from rlfb.policies.tracing import Traced

STEPS = {
    "relu": lambda a, b: a.relu(),
    "product": lambda a, b: a @ b.T,
    "view": lambda a, b: a.T.contiguous().view(4, 4) + b[:1],
    "numbers": lambda a, b: 1 - a * 0.3 / 7 + (b > 0.2),
    "noise": lambda a, b: a + torch.randn_like(b),
    "unused noise": lambda a, b: (torch.rand(3), a)[1],
    "in place": lambda a, b: a.clone().mul_(b.detach()).unsqueeze_(0)[0],
    "into zeros": lambda a, b: a.new_zeros(4, 4).add_(a),
    "into a literal": lambda a, b: torch.tensor([[1.0, 2, 3, 4]] * 4).add_(b),
    "constant": lambda a, b: a * torch.arange(4.0).exp(),
    "reductions": lambda a, b: a - b.max() + b.max(1).values + torch.nn.functional.mse_loss(a, b),
    "joined": lambda a, b: torch.cat([a, b])[[0, 5, 2, 7]].softmax(1),
    "double": lambda a, b: (a.double() * b).float(),
}


@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9), st.integers(0, 9)), max_size=8))
def test_a_record_of_any_function_learns_draws_and_returns_as_the_function_does(program):
    def outcome(wrap):
        torch.manual_seed(0)
        weight, rate = torch.nn.Parameter(torch.randn(4, 4)), rate_tensor(torch.device("cpu"))
        optimizer = FlatAdam([weight], max_grad_norm=1)

        def learn(given):
            values = [weight, given["x"] * weight]
            for name, first, second in program:
                values.append(STEPS[name](values[first % len(values)], values[second % len(values)]))
            optimizer.step(sum(value.sin().sum() for value in values[1::2]), rate)
            return values[-1].detach() + 0, values[1].detach().T

        function, returned = wrap(learn), []
        for call in range(4):
            rate.fill_(0.1 / (call + 1))
            returned.append(function({"x": torch.randn(4, 4)}))
        return returned, weight.detach(), torch.rand(1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "CALLS_BEFORE_RECORDING", 0)
        torch.testing.assert_close(outcome(Traced), outcome(lambda function: function), rtol=0, atol=0)


def test_a_function_that_reads_a_number_has_a_record_for_each_variant(monkeypatch):
    def repeated(x):
        return (x.repeat(int(x[0])),)

    monkeypatch.setattr(tracing, "CALLS_BEFORE_RECORDING", 0)
    traced = Traced(repeated, variant=lambda x: int(x[0]))
    assert [traced(torch.tensor([n]))[0].tolist() for n in (1, 2, 1, 2)] == [[1], [2, 2]] * 2


@pytest.mark.parametrize(
    ("algo", "spaces", "logged"),
    [
        ("sac", "obs:dict,action:box", "actor_loss"),
        ("td3", "obs:discrete,action:box", "critic_loss"),
        ("dqn", "obs:dict,action:discrete", "loss"),
    ],
)
def test_off_policy_runs_are_the_same_traced_or_not(tmp_path, monkeypatch, algo, spaces, logged):
    for calls in (1, 10**9):
        monkeypatch.setattr(tracing, "CALLS_BEFORE_RECORDING", calls)
        env = f"env.id=toy_envs:Spaces-v0 env.kwargs={{{spaces}}} n_envs=2 total_timesteps=200 log_every=50"
        train(tmp_path / str(calls), f"{env} algo={algo} {SMALL_OFF_POLICY}")
    traced, plain = tmp_path / "1", tmp_path / str(10**9)
    assert same_weights(weights(traced), weights(plain))
    assert metrics(traced, f"train/{logged}") == metrics(plain, f"train/{logged}") != {}


def test_a_run_does_not_import_torchs_compiler(tmp_path):
    overrides = f"env.id=Pendulum-v1 algo=sac total_timesteps=400 {SMALL_OFF_POLICY}"
    script = f"import sys, helpers; helpers.train({str(tmp_path)!r}, {overrides!r}); "
    script += "import rlfb; rlfb.load_vpt('voxel', 'voxel'); "
    script += "sys.exit('torch._dynamo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
    assert (tmp_path / "policy.zip").exists()
