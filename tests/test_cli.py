import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import train

import rlfb
from rlfb.cli import main
from rlfb.config.completion import completions
from rlfb.training import video


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"rlfb {rlfb.__version__}\n"


@pytest.mark.parametrize(
    ("word", "earlier", "offered"),
    [
        ("tot", [], ["total_timesteps="]),
        ("algo=r", [], ["algo=recurrent_ppo"]),
        ("eval.n_ep", [], ["eval.n_episodes=", "eval.n_episodes_during="]),
        ("algo.buffer_s", [], ["algo.buffer_size="]),
        ("algo.buffer_s", ["algo=ppo"], []),
        ("seed=", [], []),
    ],
)
def test_overrides_are_completed(word, earlier, offered):
    assert completions(word, earlier, None) == offered


@pytest.mark.parametrize(
    ("line", "answer"), [("rlfb fit", "fit-reward "), ("rlfb train seed=1 reward=ga", "reward=gail ")]
)
def test_a_shell_gets_its_completions(tmp_path, capsys, line, answer):
    pytest.importorskip("argcomplete")
    assert main(["completion", "bash"]) == 0 and "_python_argcomplete rlfb" in capsys.readouterr().out
    asking = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    asking["_ARGCOMPLETE_STDOUT_FILENAME"] = str(tmp_path / "answer")
    subprocess.run([sys.executable, "-m", "rlfb"], env=os.environ | asking, check=True)
    assert (tmp_path / "answer").read_text() == answer


@pytest.mark.parametrize("reward", ["reward=icm", "reward=mix reward.weights={env:1,rnd:1,grid_oracle:1}"])
def test_record_plots_the_bonus_as_training_did(tmp_path, monkeypatch, reward):
    filmed = {}  # before encoding, since x264 does not repeat itself exactly on every CPU
    monkeypatch.setattr(video, "write_video", lambda path, pictures, _: filmed.update({path.stem: list(pictures)}))
    hallway = "env.id=toy_corridor:Hallway-v0 env.cell_size=1 n_envs=2 algo.n_steps=8 total_timesteps=32"
    train(tmp_path, f"{hallway} {reward} video.n_episodes=1 video.max_steps=5")
    assert main(["record", str(tmp_path), "--out", str(tmp_path / "again.mp4")]) == 0
    assert np.shape(filmed["again"]) == (6, 320, 240, 3) and np.array_equal(filmed["again"], filmed["after"])
