"""Set RLFB_ALL_COMMANDS=1 to run the commands of every page, which takes some minutes."""

import os
import re
import shlex
import sys

import pytest
from documented import NOT_RUN_HERE, PAGES, PLACEHOLDER, ROOT, commands, follow, is_listed, stand_ins, write_files
from helpers import train
from hydra.types import RunMode
from test_tiles import data, text_model  # noqa: F401

from rlfb import cli
from rlfb.config.resolve import CHOICES, make_hydra, values_of
from rlfb.data.nested import flatten, is_under
from rlfb.errors import ConfigError
from rlfb.sweeps.grid import Grid
from rlfb.sweeps.search import Search

ALWAYS_RUN = ("docs/tutorial.md", "docs/runs.md")
COMMANDS = {page: found for page, text in PAGES.items() if (found := commands(text))}
RUN = [page for page in COMMANDS if page in ALWAYS_RUN or os.environ.get("RLFB_ALL_COMMANDS")]
EVERY_COMMAND = [(page, command) for page, found in COMMANDS.items() for command in found]
NOT_RUN = {command: page for page, command in EVERY_COMMAND if page not in RUN or is_listed(command)}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_commands_are_found_however_they_are_written():
    page = """rlfb in prose
```sh
$ A=1 .venv/bin/rlfb train a=[1,2] \\
    b=2 && python3 -m x  # a comment
rlfb report DIR [--out DIR]
make test
eval "$(rlfb a)"
rlfb b | source
```
```python
rlfb = 1
```"""
    assert commands(page) == ["rlfb train a=[1,2] b=2", "python -m x", "rlfb report DIR", "rlfb a", "rlfb b"]


def test_every_command_can_be_run_or_is_listed_with_its_reason():
    for page, command in EVERY_COMMAND:
        if not is_listed(command):
            known = " ".join(stand_ins(page, command))
            unknown = set(PLACEHOLDER.findall(command)) - set(PLACEHOLDER.findall(known))
            assert not unknown, f"{page}: {command}: add {unknown} to STAND_INS in documented.py"
            assert command.startswith(("rlfb ", "python -m timeit ")), f"{page}: add {command} to NOT_RUN_HERE"


@pytest.mark.parametrize(("pattern", "reason", "covered_by"), NOT_RUN_HERE)
def test_a_listed_command_is_still_documented_and_covered(pattern, reason, covered_by):
    assert any(re.search(pattern, command) for _, command in EVERY_COMMAND)
    path, _, name = covered_by.partition("::")
    assert name in (ROOT / path).read_text("utf-8")


@pytest.mark.parametrize("page", RUN)
def test_the_commands_of_a_page_run(page, request):
    follow(page, request)


@pytest.mark.parametrize("command", sorted(command for command in NOT_RUN if command.startswith("rlfb ")))
def test_a_command_that_is_not_run_is_valid(command, tmp_path, monkeypatch):
    """It may be refused only for what a placeholder stands for."""
    words, missing = shlex.split(command)[1:], PLACEHOLDER.findall(command)
    if words[0].startswith("-"):  # such as --version
        return
    arguments, rest = cli._parser().parse_known_args(words)
    assert all("=" in word and not word.startswith("-") for word in rest)
    if words[0] != "train" or "resume=" in command or "env=dmlab" in command or (missing and is_listed(command)):
        return
    write_files(tmp_path, NOT_RUN[command])
    monkeypatch.setattr(Grid, "run", lambda *_: None)
    monkeypatch.setattr(Search, "run", lambda *_: None)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    try:
        assert cli.main([*words, *["--cfg", "job"] * (not arguments.multirun)]) == 0
    except ConfigError as error:
        assert all(any(name in problem for name in missing) for problem in error.args), error


@pytest.mark.parametrize(
    "section", PAGES["docs/from-scripts.md"].split("\n## ")[1:], ids=lambda text: text.split("\n")[0]
)
def test_the_scripts_flags_map_to_keys_that_exist(section):
    hydra = make_hydra()
    configs = [hydra.compose_config("config", shlex.split(line)[2:], RunMode.RUN) for line in commands(section)]
    keys = {key for config in configs for key in flatten(values_of(config))} | {"hydra.run.dir"}
    ours = [row.split(" | ")[1] for row in section.splitlines() if " | " in row]
    named = [code.partition("=") for cell in ours for code in cell.split("`")[1::2] if not code.startswith("rlfb ")]
    assert len(named) > 10
    for key, _, value in named:
        if key in CHOICES:
            assert value in hydra.config_loader.get_group_options(key)
        else:
            assert any(is_under(found, key) for found in keys), key


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "CHANGELOG.md", *map(ROOT.joinpath, PAGES)]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_documented_plugin_trains(tmp_path):
    write_files(tmp_path, "docs/extending.md")
    mix = "reward=mix reward.weights={gentle:0.1,preference:1} reward.preference={teacher:likes_height,n_queries:5}"
    result = train(tmp_path / "run", f"plugins=[mine.py] env=moon_pendulum {mix} total_timesteps=400")
    assert (result.teacher, result.labels["answered"]) == ("likes_height (simulated)", 5)
