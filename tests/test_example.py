"""examples/thermostat, used as its README says, from a copy outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK

import rlfb
from rlfb import registry
from rlfb.cli import main
from rlfb.data.folder import RunFolder
from rlfb.data.search import read_search
from rlfb.sweeps import processes

EXAMPLE = Path(__file__).parents[1] / "examples" / "thermostat"
TRAIN, SEARCH = re.findall(r"^rlfb train (.*)", (EXAMPLE / "README.md").read_text("utf-8"), re.MULTILINE)
SHORT = f"{QUICK} total_timesteps=640 reward.n_queries=6 reward.epochs=1 hydra.sweeper.confirm_trials=0"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "my project"))
    for kind in ("env", "teacher"):
        monkeypatch.setitem(registry.COMPONENTS, kind, dict(registry.COMPONENTS[kind]))
    return Path.cwd()


def test_the_occupant_teaches_the_thermostat(project):
    assert main(["train", *f"{TRAIN} {QUICK} hydra.run.dir=run".split()]) == 0
    cold_and_warm = [[-0.9], [-0.3], [0.3], [0.9]]
    assert rlfb.load_policy("run").predict(cold_and_warm)[0].tolist() == [1, 1, 0, 0]
    assert RunFolder("run").read_config()["env"] == {"name": "thermostat", "leak": 0.05, "n_steps": 40}


@pytest.mark.parametrize(("start_method", "n_trials"), [(processes.START_METHOD, 2), ("spawn", 1)])
def test_a_searchs_jobs_get_the_project_but_not_the_password(project, monkeypatch, capfd, start_method, n_trials):
    """macOS and Windows spawn their jobs."""
    sweeper = f"hydra.sweeper.n_trials={n_trials} hydra.sweeper.storage='sqlite:///file:s.db?uri=true&passwd=hunter2'"
    monkeypatch.setattr(processes, "START_METHOD", start_method)
    monkeypatch.setattr(sys, "argv", f"rlfb train {SEARCH} {SHORT} {sweeper} wandb.mode=offline".split())
    assert main() == 0
    (sweep,) = project.glob("outputs/*")
    assert [trial.state for trial in read_search(sweep)[0].trials] == ["complete"] * n_trials
    assert "occupant (simulated): 6 asked" in (sweep / "trials" / "0" / "log.txt").read_text("utf-8")

    files = [path for path in project.rglob("*") if path.is_file()]
    assert [path.suffix for path in files].count(".wandb") == n_trials
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    assert "hunter2" not in "".join(capfd.readouterr())


def test_a_new_interpreter_finds_this_rlfb_and_not_one_in_the_working_folder(project):
    (project / "rlfb").mkdir()
    (project / "rlfb" / "__init__.py").touch()
    with processes._as_interpreters_start():
        found = subprocess.check_output([sys.executable, "-c", "import rlfb; print(rlfb.__file__)"], text=True)
    assert found.strip() == rlfb.__file__
