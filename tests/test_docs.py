import re
import shlex
from pathlib import Path

import pytest
from helpers import train

from rlfb.cli import main
from rlfb.sweeps.grid import Grid
from rlfb.sweeps.search import Search

ROOT = Path(__file__).parents[1]
PAGES = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
COMMANDS = re.findall(r"^(?:rlfb train|python experiments/run.py) ([^#\n]*)", PAGES, re.MULTILINE)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "mine.py").write_text(re.search(r"```python\n(# mine.py.*?)```", PAGES, re.DOTALL)[1])
    return folder


@pytest.mark.parametrize("arguments", sorted({c for c in COMMANDS if not re.search("my_envs|DIR|RUN|SWEEP|demos", c)}))
def test_documented_commands_are_valid(arguments, project, monkeypatch):
    monkeypatch.chdir(project)
    words = shlex.split(arguments)
    monkeypatch.setattr(Grid, "run", lambda *_: None)
    monkeypatch.setattr(Search, "run", lambda *_: None)
    assert main(["train", *words, *["--cfg", "job"] * ("-m" not in words)]) == 0


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_documented_plugin_trains(project, tmp_path):
    mix = "reward=mix reward.weights={gentle:0.1,preference:1} reward.preference={teacher:likes_height,n_queries:5}"
    result = train(tmp_path, f"plugins=[{project / 'mine.py'}] env=moon_pendulum {mix} total_timesteps=400")
    assert (result.teacher, result.labels["answered"]) == ("likes_height (simulated)", 5)
