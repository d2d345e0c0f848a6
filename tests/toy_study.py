"""A dataset in the navigation study's layout, with simulated labels: VR likes distance, 2D_TD likes closeness."""

import pickle
from collections import OrderedDict

import numpy as np

DATASET = "dataset_2024_11_25__12_24_23"


def trajectory(distance, rng):
    n_steps = rng.integers(3, 30)
    task_obs = rng.normal(0, 0.1, (n_steps + 1, 6)).astype(np.float32) + np.float32([0, 0, distance, 0, 0, 0])
    states = [OrderedDict(task_obs=row, scan=np.ones(60, np.float32)) for row in task_obs]
    return {
        "states": states[:-1],
        "actions": list(rng.random((n_steps, 2))),
        "rewards": [np.float32(0)] * n_steps,
        "next_states": states[1:],
        "dones": [np.bool_(False)] * n_steps,
        "infos": [{"success": False, "notes": np.array([None, "text"])}] * n_steps,
    }


def write_study(root, n_trials=24, participants=(1, 2, 3, 27), inside=False):
    """Practice trials and participant 27 answer the other way round."""
    rng, feedback = np.random.default_rng(0), root / (DATASET if inside else "") / "user_feedback_data"
    feedback.mkdir(parents=True)
    distances = rng.permuted(rng.uniform([0.4, 1.6], [1.2, 3], (n_trials, 2)), axis=1)
    for trial, pair in enumerate(distances):
        (folder := root / DATASET / f"Trial_{trial}").mkdir(parents=True)
        for side, distance in zip("AB", pair, strict=True):
            data = pickle.dumps(trajectory(distance, rng), protocol=2 + trial % 4)
            (folder / f"Query_{side}_state_action_reward.pkl").write_bytes(data)
    (feedback / "participant_list_anonymous.csv").write_text(
        "Participant ID,Age\n" + "".join(f"{p},30\n" for p in participants)
    )
    for participant in participants:
        for block in ("VR", "2D_TD"):
            lines = ["TrialNumber,Preference,id,data_path"]
            for number, trial in [(-1, 0), *enumerate(range(n_trials))]:
                first = (
                    (distances[trial, 0] > distances[trial, 1]) ^ (block != "VR") ^ (number < 0 or participant == 27)
                )
                lines.append(f"{number},{'A' if first else 'B'},{trial},C:\\data\\{DATASET}\\Trial_{trial}")
            (feedback / f"user_study_results_id_{participant}_block_{block}.csv").write_text("\n".join(lines) + "\n")
    return feedback
