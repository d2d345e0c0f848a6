"""The commands in the docs: finding them, what their placeholders stand for, and running them on a tiny budget."""

import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from helpers import wait_until
from people import put, queue, serving
from toy_study import write_study

from rlfb.cli import main
from rlfb.config.resolve import parse
from rlfb.data.nested import flatten
from rlfb.training.launch import resolve

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for pattern in ("README.md", "CONTRIBUTING.md", "docs/*.md", "examples/**/*.md")
    for path in sorted(ROOT.glob(pattern))
}
PLACEHOLDER = re.compile(r"(?<!--out )(?<!--demonstrations )\b(?:(?!ALE/)[A-Z][A-Z_]{2,}|demos)\b")
"""A name for something that the reader has, as opposed to something that the command writes."""

GAME, LAB = "It needs the real game", "DeepMind Lab has to be built from source"
NOT_RUN_HERE = [
    (r"^rlfb doctor", GAME, "tests/test_minerl.py::test_the_doctor_names_each_remedy_and_starts_the_game"),
    (r"demonstrations=DATA_DIR", GAME, "tests/test_cloning.py::test_recordings_are_cloned_and_seed_a_reward"),
    (r"env.backend=minerl", GAME, "tests/test_minerl.py::test_a_person_labels_full_size_clips"),
    (r"env=dmlab", LAB, "tests/test_dmlab.py::test_a_run_gets_over_a_crash"),
    (r"teacher=pref_collect", "It needs that server", "tests/test_labelling.py::test_pref_collect_gets_videos"),
    (r"submitit_slurm", "It needs Slurm", "tests/cluster/test_slurm.py::test_a_search_on_postgres"),
]
"""A pattern, the reason, and the test or benchmark that runs such a command, on a stand-in where it must."""

STEPS, LABELS = 200, 4
BUDGET = {
    "total_timesteps": STEPS,
    "n_envs": 2,
    "max_episode_steps": 40,
    "max_test_steps": 20,
    "eval.n_episodes": 2,
    "eval.n_episodes_during": 1,
    "eval.every": 10**6,
    "checkpoint.every": 10**6,
    "video.n_episodes": 1,
    "video.max_steps": 4,
    "video.every": 10**6,
    "algo.n_steps": 50,
    "n_epochs": 1,
    "gradient_steps": 1,
    "learning_starts": STEPS - 20,
    "updates_after_reset": 1,
    "n_queries": LABELS,
    "simulated_queries": 10,
    "n_demonstration_pairs": LABELS,
    "n_rounds": 2,
    "fragment_length": 10,
    "epochs": 1,
    "min_updates": 0,
    "first_round_step": STEPS - 40,
    "n_updates": 1,
    "warmup_steps": STEPS // 2,
    "buffer_steps": STEPS,
}
"""Replaces each setting whose key ends in one of these, unless it is lower already."""
ALWAYS_REPLACED = ("eval.every", "checkpoint.every", "video.every")
SEARCH = "hydra.sweeper.n_trials=2 hydra.sweeper.confirm_trials=0"


def code_blocks(text):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    """Each as one line that begins with `rlfb` or `python`, without comments or [optional parts]."""
    found = []
    for language, block in code_blocks(text):
        for line in [] if language in ("python", "yaml") else block.replace("\\\n", " ").splitlines():
            bare = re.sub(r'\s#.*|\s\[[^]]*\]|eval "\$\((.*)\)"', lambda match: match[1] or "", line)
            for part in re.split(r"&&| [|>] ", bare):
                if match := re.match(r"\s*(?:\$ |\w+=\S+ |xvfb-run -a )*(?:\S*[/\\])?(rlfb|python)[\d.]* (.*)", part):
                    found.append(" ".join(f"{match[1]} {match[2]}".split()))
    return [command.replace("python experiments/run.py", "rlfb train") for command in found]


def write_files(folder, page):
    """What a reader of the page has: its example project, and every code block whose first line is a file's name."""
    if page.startswith("examples/"):
        shutil.copytree((ROOT / page).parent, folder, dirs_exist_ok=True)
    for text in PAGES.values():
        for _, block in code_blocks(text):
            if name := re.match(r"# (\w+\.(?:py|yaml))\n", block):
                (folder / name[1]).write_text(block, "utf-8")


def is_listed(command):
    """Or is itself a benchmark."""
    if script := re.match(r"python (experiments/benchmarks/\w+\.py)", command):
        return (ROOT / script[1]).exists()
    return any(re.search(pattern, command) for pattern, *_ in NOT_RUN_HERE)


def _job(words, end):
    """The settings of the first (0) or last (-1) job of what may be a sweep."""
    lines = []
    for override in parse([word for word in words if "=" in word]):
        if override.is_choice_sweep():
            lines.append(f"{override.key_or_group}={list(override.sweep_string_iterator())[end]}")
        elif not (override.is_sweep_override() or override.is_hydra_override() or override.key_or_group == "search"):
            lines.append(override.input_line)
    config_dir = next((value for flag, value in pairwise(words) if flag in ("-cd", "--config-dir")), None)
    return flatten(resolve(lines, config_dir).config.model_dump())


def _training_budget(words):
    if any(word.startswith("resume=") for word in words):
        larger = {"total_timesteps": 2 * STEPS, "reward.n_queries": 2 * LABELS}
        return [f"{key}={value}" for key, value in larger.items() if f" {key}=" in " ".join(words)]
    budget = ["wandb.mode=disabled", "threads=1"]
    first, last = _job(words, 0), _job(words, -1) if "-m" in words else None
    for key, value in first.items():
        if last and key not in last:  # the sweep's components differ
            continue
        for name, most in BUDGET.items():
            if f".{key}".endswith(f".{name}") and (
                name in ALWAYS_REPLACED or not isinstance(value, int) or value > most
            ):
                budget.append(f"{key}={most}")
    if "-m" in words:
        budget += ["seed=0", *SEARCH.split() * bool(re.search(r"search=|interval\(", " ".join(words)))]
    return budget


def _budget(verb, words):
    """What to add to a command so that it is over in a moment."""
    if verb == "train":
        return [] if "--cfg" in words else _training_budget(words)
    if verb == "fit-reward":
        return f"folds=2 reward.epochs=1 reward.min_updates=0 {SEARCH * ('search=default' in words)}".split()
    if verb == "study" or (verb == "label" and sum(Path(word).is_dir() for word in words) > 1):
        return ["--pairs", "3"]
    return ["--episodes", "2"] * (verb in ("eval", "record"))


def _label(words):
    """Answer in people's place: all that a training asks, or else every open pair, twice."""
    with serving(words, log := Path("labelling.log")) as (process, client):
        if words[0] == "train":
            for _ in range(LABELS):
                put(client, wait_until(lambda: queue(client)["pairs"])[0], "left")
            assert process.wait(120) == 0, log.read_text()
        else:
            for name in ("1", "2"):
                while pairs := queue(client, name)["pairs"]:
                    put(client, pairs[0], "left", name)


def run(command):
    """In the working folder."""
    program, verb, *words = shlex.split(command)
    if program == "python":
        subprocess.run([sys.executable, verb, *words], check=True, timeout=120)
        return
    if rewards := re.search(r" reward=(\w+(?:,\w+)+)", command):  # each has other keys to lower
        for name in rewards[1].split(","):
            run(command.replace(rewards[0], f" reward={name}"))
        return
    words = [verb, *words, *_budget(verb, words)]
    if verb == "label" or ("reward.teacher=human" in words and "--cfg" not in words):
        _label(words)
        return
    try:
        assert main(words) == 0, command
    except SystemExit as stop:  # as after --version
        assert stop.code == 0, command


def _trained(overrides):
    return lambda path, request: run(f"rlfb train {overrides} hydra.run.dir={path}")


def _swept(overrides):
    return lambda path, request: run(f"rlfb train -m {overrides} hydra.sweep.dir={path}")


def _recorded(env_id):
    def record(path, request):
        run(f"rlfb train env.id={env_id} hydra.run.dir=experts/{path}/{env_id}")
        run(f"rlfb record experts/{path}/{env_id} --demonstrations {path}")

    return record


def _navigation_models(path, request):
    run(f"rlfb train env=navigation reward=preference hydra.run.dir={path}/run")
    for condition in ("VR", "2D_TD", "2D_FPV"):
        shutil.copy(path / "run" / "reward_model.safetensors", path / f"{condition}.safetensors")


def _boards(path, request):
    shutil.copytree(request.getfixturevalue("data"), path)


def _descriptions(path, request):
    path.write_text(next(block for _, block in code_blocks(PAGES["docs/tiles.md"]) if block.startswith("board,")))


PREFERENCES = "env.id=Pendulum-v1 reward=preference"
STAND_INS = [
    ("demos", r"env.id=Hopper-v5", _recorded("Hopper-v5")),
    ("demos", r"env.id=CartPole-v1", _recorded("CartPole-v1")),
    ("demos", r"demonstrations=demos", _recorded("Pendulum-v1")),
    ("DIR", r"demonstrations=DIR", _recorded("Pendulum-v1")),
    ("DIR", r"model_dir=DIR|--compare DIR", _navigation_models),
    ("DIR", r"data_dir=DIR", _boards),
    ("mine.csv", r"descriptions=mine.csv", _descriptions),
    ("DATASET", r"fit-reward", lambda path, request: write_study(path, n_trials=4)),
    ("outputs/SWEEP", r"", _swept("env.id=CartPole-v1 condition=a,b")),
    ("SWEEP", r"", _swept("env.id=CartPole-v1 search=default")),
    ("outputs/RUN", r"^docs/curiosity.md", _trained("env=doom_mywayhome reward=episodic_curiosity")),
    ("outputs/RUN", r"^docs/demonstrations.md", _trained("env.id=Pendulum-v1 reward=airl reward.demonstrations=demos")),
    ("outputs/RUN", r"^docs/labelling.md", _trained(f"{PREFERENCES} reward.teacher=human")),
    ("outputs/RUN", r"rlfb export", _trained("env=minerl_findcave")),
    ("outputs/RUN", r"", _trained(PREFERENCES)),
    ("outputs/OTHER", r"", _trained(f"{PREFERENCES} seed=1")),
    *((f"outputs/RUN_{name}", r"", _trained(f"env=navigation seed={seed}")) for seed, name in enumerate("ABC")),
]
"""The path that a placeholder names, a pattern for `PAGE: COMMAND`, and what makes it. The first that fits is taken."""


def stand_ins(page, command):
    """What makes each path that the command expects to be there."""
    found = {}
    for path, pattern, make in STAND_INS:
        if re.search(rf"[ =]{path}($|[ /])", command) and re.search(pattern, f"{page}: {command}"):
            found.setdefault(path, make)
    return found


def follow(page, request):
    """Run the page's commands in the working folder, in order, as a reader would."""
    write_files(Path(), page)
    made_by = {}
    for command in commands(PAGES[page]):
        if is_listed(command):
            continue
        for path, make in stand_ins(page, command).items():
            if made_by.get(path, make) is not make:  # on one page, DIR can stand for several things
                shutil.rmtree(path)
            if not Path(path).exists():
                make(Path(path), request)
                made_by[path] = make
        if re.search(r"env.grounding=\S*(human|synth|text)", command):  # a tiny model, in place of a download
            command += f" env.text_model={request.getfixturevalue('text_model')}"
        print(f"$ {command}", flush=True)
        run(command)
