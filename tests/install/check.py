"""Before a release: install rlfb as users do, from a wheel and from a git URL, and use it outside the checkout.

The wheel is built from the working tree, and the git URL gives the last commit. Needs Python 3.14, git and an index.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import urllib.request
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHIPPED = {"rlfb": "", "hydra_plugins": "", "conf": "rlfb/"}
"""Every tracked file of these folders belongs in the wheel, under this prefix."""
SHORT = "eval.n_episodes=4 eval.n_episodes_during=2 eval.n_envs=4 eval.every=100000 video.n_episodes=1"
MAIN_JOB = f"train env=minerl_findcave reward=preference total_timesteps=6400 reward.n_queries=20 {SHORT}"
SEARCH = (
    f"train -m env.id=CartPole-v1 total_timesteps=512 search=default {SHORT} video.n_episodes=0"
    " hydra.sweeper.n_trials=2 hydra.sweeper.confirm_trials=0"
)
HUMAN = f"train env.id=Pendulum-v1 reward=preference reward.teacher=human reward.n_queries=2 reward.n_rounds=1 {SHORT}"
# The two workers are scripts for the interpreters of MineRL and DeepMind Lab.
IMPORT_ALL = """
import importlib, pkgutil, sys, rlfb
assert rlfb.__file__.startswith(sys.prefix), rlfb.__file__
for module in pkgutil.walk_packages(rlfb.__path__, "rlfb."):
    if not module.name.endswith(".worker"):
        importlib.import_module(module.name)
"""
SECONDS = 1800
_LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def tracked(folder):
    return subprocess.check_output(["git", "ls-files", "-z", folder], cwd=ROOT, encoding="utf-8").split("\0")[:-1]


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with _LOOPBACK.open(request, timeout=SECONDS) as response:
        return response.read()


class User:
    """Someone with a virtual environment of their own, and no W&B account."""

    def __init__(self, home):
        if not (home / "venv").exists():
            venv.create(home / "venv", with_pip=True)
        self.home = self.folder = home
        self.programs = home / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "WANDB_", "RLFB_"))}
        self.environment |= dict.fromkeys(("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "RLFB_STATE_DIR"), str(home / "state"))
        self.environment["WANDB_MODE"] = "offline"

    def start(self, program, *arguments, **options):
        print("$", program, *(str(word).strip().partition("\n")[0] for word in arguments), flush=True)
        return subprocess.Popen([self.programs / program, *arguments], cwd=self.folder, env=self.environment, **options)

    def run(self, program, *arguments):
        if code := self.start(program, *arguments).wait(SECONDS):
            raise SystemExit(f"That ended with exit code {code}.")

    def install(self, source):
        self.run("pip", "install", "--quiet", "--no-compile", source)

    def read(self, name):
        return json.loads((self.folder / name).read_bytes())


def build_wheel(user):
    shutil.rmtree(dist := user.home / "dist", ignore_errors=True)
    user.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", dist, ROOT)
    (wheel,) = dist.iterdir()
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    wanted = {prefix + name for folder, prefix in SHIPPED.items() for name in tracked(folder)}
    assert held == wanted, f"The wheel lacks {sorted(wanted - held)}, and has the untracked {sorted(held - wanted)}."
    return wheel


def check_search(user):
    """From a folder that holds something else called rlfb, such as a checkout of another version."""
    (decoy := user.folder / "rlfb").mkdir()
    (decoy / "__init__.py").write_text("raise SystemExit('rlfb was imported from the working folder')")
    user.run("rlfb", *SEARCH.split(), "hydra.sweep.dir=search")
    assert [trial["state"] for trial in user.read("search/search.json")["studies"][0]["trials"]] == ["complete"] * 2


def check_main_job(user):
    user.run("rlfb", *MAIN_JOB.split(), "hydra.run.dir=main")
    result = user.read("main/result.json")
    assert (result["status"], result["labels"]["answered"], result["wandb"]["mode"]) == ("completed", 20, "offline")
    assert (user.folder / "main" / "videos" / "after.mp4").is_file()
    user.run("rlfb", "report", "main")
    assert b"data:video/mp4" in (user.folder / "main" / "report" / "report.html").read_bytes()


def check_page(user):
    with user.start("rlfb", *HUMAN.split(), "hydra.run.dir=human", stdout=subprocess.PIPE, text=True) as training:
        try:
            link = next(filter(None, (re.search(r"Label at (\S+)/", line) for line in training.stdout)))[1]
            for name in tracked("rlfb/labelling/static"):
                served = fetch(f"{link}/{Path(name).name.replace('index.html', '')}")
                assert served.splitlines() == (ROOT / name).read_bytes().splitlines(), name
            while not (pairs := json.loads(fetch(f"{link}/api/queue", {"participant": "script"}))["pairs"]):
                assert training.poll() is None
                time.sleep(0.2)
            assert fetch(link + pairs[0]["left"]["video"])[4:8] == b"ftyp"
        finally:
            training.kill()


def check(home):
    user = User(home)
    for source in (build_wheel(user), f"git+{ROOT.as_uri()}"):
        user.folder = Path(tempfile.mkdtemp(prefix="project-", dir=home))
        user.run("pip", "uninstall", "--quiet", "--yes", "rlfb")
        user.install(source)
        user.run("pip", "check")
        user.run("python", "-c", IMPORT_ALL)
        for use in (check_search, check_main_job, check_page):
            use(user)
    print("The wheel and the git URL both work.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this folder, and reuse its environment")
    kept = parser.parse_args().keep
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        check((kept or Path(scratch)).resolve())
