import os
import subprocess
import sys

import pytest

import rlfb
from rlfb.cli import main
from rlfb.config.completion import completions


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
