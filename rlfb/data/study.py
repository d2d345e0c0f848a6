"""The dataset of the navigation study (de Heuvel et al., IROS 2025), in the layout that its authors' loader reads."""

import logging
import re
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.guarded import check_size, reading
from rlfb.data.label_sets import Label, LabelSet
from rlfb.data.pickles import as_array, load_plain
from rlfb.data.spaces import to_json
from rlfb.data.tables import Row, read_table
from rlfb.errors import RlfbError

log = logging.getLogger(__name__)

FEEDBACK, PARTICIPANTS = "user_feedback_data", "participant_list_anonymous.csv"
MAX_STEPS = 10_000
SIZES = {"task_obs": 6, "scan": 60}
SPACES = {
    "observation_space": to_json(spaces.Dict([(key, spaces.Box(-np.inf, np.inf, (n,))) for key, n in SIZES.items()])),
    "action_space": to_json(spaces.Box(*np.array([[0, -3.14], [1, 3.14]], np.float32))),
}
_RESULTS = re.compile(r"user_study_results_id_(\d+)_block_(\w+)\.csv", re.IGNORECASE)


def find_feedback(folder: Path) -> Path | None:
    """The folder of CSV files: this one, in it, beside it, or in a dataset that it holds."""
    if folder.name == FEEDBACK:
        return folder
    places = [folder / FEEDBACK, *sorted(folder.glob(f"dataset_*/{FEEDBACK}"))]
    places += [folder.parent / FEEDBACK] * folder.name.startswith("dataset_")
    return next((place for place in places if place.is_dir()), None)


def _read_trajectory(path: Path, worth: float) -> Clip:
    """Its weights sum to `worth`, so that its score is that many times its mean reward."""
    with reading(f"the trajectory {path}"):
        check_size(path)
        content = load_plain(path)
        n_steps = len(content["actions"])
        if not 0 < n_steps <= MAX_STEPS or len(content["states"]) != n_steps:
            raise ValueError(f"it has {len(content['states'])} states and {n_steps} actions; 1 to 10,000 of each fit")
        states = [*content["states"], content["next_states"][-1]]

        def stacked(rows: list[Any], size: int) -> np.ndarray:
            return np.stack([as_array(row).astype(np.float32).reshape(size) for row in rows])

        arrays = {f"obs.{key}": stacked([state[key] for state in states], size) for key, size in SIZES.items()}
        arrays["action"] = stacked(content["actions"], 2)
        if not all(np.isfinite(values).all() for values in arrays.values()):
            raise ValueError("it has NaN or infinity in it")
    return Clip(arrays | {"weights": np.full(n_steps, worth / n_steps, np.float32)})


def _trial_folder(row: Row, feedback: Path) -> Path:
    """`data_path` is from the authors' computer: only its last two parts count."""
    parts = [part for part in re.split(r"[\\/]", row.cells["data_path"]) if part][-2:]
    if len(parts) == 2 and re.fullmatch(r"dataset_[\w.-]+/Trial_[\w-]+", "/".join(parts)):
        for root in (feedback.parent, feedback.parent.parent):
            if root.joinpath(*parts).is_dir():
                return root.joinpath(*parts)
        raise RlfbError(f"{row.where}: there is no folder {'/'.join(parts)} beside or around {feedback}.")
    raise RlfbError(f"{row.where}: data_path is {row.cells['data_path']!r}, but should end in dataset_DATE/Trial_ID.")


def read_study(feedback: Path, left_out: Collection[int], worth: float) -> dict[str, LabelSet]:
    """One label set for each interface, from the listed participants and without their practice trials."""

    @cache
    def query(trial: Path) -> Query:
        return Query(0, *(_read_trajectory(trial / f"Query_{side}_state_action_reward.pkl", worth) for side in "AB"))

    files = {path.name.lower(): path for path in sorted(feedback.iterdir())}
    if PARTICIPANTS not in files:
        raise RlfbError(f"{feedback} has no {PARTICIPANTS}.")
    listed = {row.whole_number("Participant ID") for row in read_table(files[PARTICIPANTS], ["Participant ID"])}
    listed -= set(left_out)
    sets: dict[str, LabelSet] = {}
    for path in files.values():
        if (match := _RESULTS.fullmatch(path.name)) and int(match[1]) in listed:
            labels = sets.setdefault(match[2].upper(), LabelSet(SPACES, [], {"the study's participants"})).labels
            for row in read_table(path, ["TrialNumber", "Preference", "data_path"]):
                if row.whole_number("TrialNumber") == -1:
                    continue
                if not (choice := {"A": Choice.FIRST, "B": Choice.SECOND}.get(row.cells["Preference"].upper())):
                    raise RlfbError(f"{row.where}: Preference is {row.cells['Preference']!r}, but should be A or B.")
                labels.append(Label.of(partial(query, _trial_folder(row, feedback)), choice, str(int(match[1]))))
    if not sets:
        raise RlfbError(f"{feedback} has no user_study_results_id_N_block_NAME.csv of a listed participant.")
    for name, found in sets.items():
        if missing := sorted(listed - {int(str(label.participant)) for label in found.labels}):
            log.warning(f"{name} has no labels from the listed participants {', '.join(map(str, missing))}.")
    return sets
