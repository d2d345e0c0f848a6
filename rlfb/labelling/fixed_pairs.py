"""A fixed set of pairs, for a study or a ranking: whole episodes of two runs' policies, from the same start."""

import itertools
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rlfb.config.stored import HOW_THE_GAME_IS_RUN
from rlfb.data import labels, spaces
from rlfb.data.clips import REPLAY_VIDEO, Clip
from rlfb.data.files import replacing
from rlfb.data.labels import LabelStore
from rlfb.data.video import video_bytes
from rlfb.errors import ConfigError, RlfbError
from rlfb.labelling.camera import Camera, from_the_start
from rlfb.protocols import FIRST_TRAINING_SEED, Envs
from rlfb.training.playing import joined, play
from rlfb.training.randomness import separate_stream
from rlfb.training.stored import StoredRun

EPISODE_WORTH = 5.0
"""An episode's score is its mean reward times this, so that length alone does not win."""
_FIRST_SEED = FIRST_TRAINING_SEED - 2**20
_NO_MATTER = ("video_resolution", *HOW_THE_GAME_IS_RUN)


def _episode(run: StoredRun, envs: Envs, seed: int) -> Clip:
    """One that the env loses at its first step is played again."""
    state = None

    def act(obs: spaces.Obs, first: np.ndarray) -> np.ndarray:
        nonlocal state
        action, state = run.actor.act(obs, first, state, run.config.eval.deterministic)
        return action

    with separate_stream(seed):
        parts, filmed = itertools.tee(play(envs, seed, run.config.video.max_steps, act))
        video = video_bytes((envs.render(0) for _ in filmed), run.task.fps) if run.task.is_external else None
        arrays = joined(parts)
    if not (n_steps := len(arrays.get("action", ()))):
        return _episode(run, envs, seed)
    arrays["weights"] = np.full(n_steps, EPISODE_WORTH / n_steps, np.float32)
    if video:
        return Clip(arrays | {REPLAY_VIDEO: np.frombuffer(video, np.uint8)})
    return Clip(arrays | from_the_start(seed, arrays["action"]))


def read_conditions(words: Sequence[str]) -> dict[str, str | None]:
    """From `NAME=VIEW`, or `NAME` alone for one that another front end presents."""
    conditions = {name: view or None for name, _, view in (word.partition("=") for word in words)}
    if len({name.lower() for name in conditions}) < len(words):
        raise ConfigError("--conditions names a condition twice.")
    for name in conditions:
        if not re.fullmatch(labels.CONDITION_NAME, name):
            raise ConfigError(f"The condition {name!r} should be at most 64 letters, digits, _ and -.")
    return conditions


def _open_runs(folders: Sequence[Path], trust: bool) -> list[StoredRun]:
    if len({folder.resolve() for folder in folders}) < max(len(folders), 2):
        raise ConfigError("Name at least two run folders, each once.")
    runs = [StoredRun(folder, trust=trust) for folder in folders]
    for run in runs:
        ours, theirs = (r.config.env | dict.fromkeys(_NO_MATTER) for r in (runs[0], run))
        if keys := [f"env.{key}" for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            raise ConfigError(f"{folders[0]} and {run.folder.path} are not on the same env: {', '.join(keys)} differ.")
    return runs


def build_pairs(
    folders: Sequence[Path], out: Path, facts: dict[str, Any], n_pairs: int, n_practice: int, seed: int, trust: bool
) -> None:
    """`facts` has the `kind`, and may have `conditions` and an `instruction`. Every two runs meet equally often."""
    if (path := out / labels.FILE_NAME).exists():
        raise RlfbError(f"{path} exists already. Choose another --out.")
    runs, rng = _open_runs(folders, trust), np.random.default_rng(seed)
    task, meetings = runs[0].task, list(itertools.combinations(range(len(runs)), 2))
    usual = {view: view for view in task.views} if facts["kind"] == "study" else {"": task.views[0]}
    about: dict[str, Any] = {"conditions": usual, "instruction": task.instruction} | {
        k: v for k, v in facts.items() if v
    }
    meetings = [meetings[i] for i in rng.permutation(len(meetings))]
    players = [rng.permutation(meetings[i % len(meetings)]).tolist() for i in range(n_practice + n_pairs)]
    starts = (_FIRST_SEED + rng.choice(2**20, len(players), replace=False)).tolist()
    agents = [
        str(folder) + f" ({run.config.condition})" * bool(run.config.condition)
        for folder, run in zip(folders, runs, strict=True)
    ]
    about |= spaces.both_to_json(task) | {"backend": task.backend, "fps": task.fps, "notice": task.notice}
    views = list(dict.fromkeys(view for view in about["conditions"].values() if view)) or task.views[:1]
    with closing(Camera(task, views)) as camera, closing(task.make(1)) as envs:
        out.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.unlink(missing_ok=True)
            with closing(LabelStore(partial, about | {"agents": agents, "players": players})) as store:
                for number in tqdm(range(len(players)), "Filming pairs", disable=None):
                    first, second = (_episode(runs[player], envs, starts[number]) for player in players[number])
                    store.ask([(first, second)], 0, practice=number < n_practice)
                    camera.film_all(store)
