import re
import shlex
from pathlib import Path

import pytest
from helpers import train

from rlfb.cli import main

ROOT = Path(__file__).parents[1]
PAGES = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
COMMANDS = re.findall(r"^(?:rlfb train|python experiments/run.py) ([^#\n]*)", PAGES, re.MULTILINE)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "mine.py").write_text(re.search(r"```python\n(# mine.py.*?)```", PAGES, re.DOTALL)[1])
    return folder


@pytest.mark.parametrize("arguments", sorted({c for c in COMMANDS if not re.search("resume=|my_envs|-m ", c)}))
def test_documented_commands_are_valid(arguments, project, monkeypatch):
    monkeypatch.chdir(project)
    assert main(["train", *shlex.split(arguments), "--cfg", "job"]) == 0


def test_the_documented_plugin_trains(project, tmp_path):
    mix = "reward=mix reward.weights={gentle:0.1,preference:1} reward.preference={teacher:likes_height,n_queries:5}"
    result = train(tmp_path, f"plugins=[{project / 'mine.py'}] env=moon_pendulum {mix} total_timesteps=400")
    assert (result.teacher, result.labels["answered"]) == ("likes_height (simulated)", 5)
