"""Demonstrations in each format, written by that format's own library where there is one."""

import pickle
import warnings

import numpy as np
import torch
from gymnasium import spaces

from rlfb.data.demonstrations import Recorded, write_demonstrations

OBS, ACTIONS = spaces.Box(-9, 9, (3,)), spaces.Box(-2, 2, (1,))


def episodes(observation_space=OBS, action_space=ACTIONS, lengths=(5, 3, 4)):
    """The second one terminates."""
    from rlfb.data.transitions import obs_columns

    observation_space.seed(0), action_space.seed(0)
    made = []
    for number, length in enumerate(lengths):
        obs = [obs_columns("obs", observation_space.sample()) for _ in range(length + 1)]
        actions = np.array([action_space.sample() for _ in range(length)])
        made.append(Recorded({k: np.array([o[k] for o in obs]) for k in obs[0]}, actions, number == 1, np.ones(length)))
    return made


def our_npz(folder, made, both=(OBS, ACTIONS)):
    write_demonstrations(folder / "demos.NPZ", made, *both)
    return folder / "demos.NPZ"


def our_folder(folder, made, both=(OBS, ACTIONS)):
    write_demonstrations(folder / "demos", made, *both)
    return folder / "demos"


def imitation_npz(folder, made, **changes):
    arrays = {
        "obs": np.concatenate([e.obs["obs"] for e in made]),
        "acts": np.concatenate([e.actions for e in made]),
        "infos": np.array([{"run": print}]),
        "terminal": [e.terminated for e in made],
        "indices": np.cumsum([len(e.actions) for e in made])[:-1],
    }
    np.savez_compressed(folder / "final.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
    return folder / "final.npz"


def _imitation_dataset(made):
    from imitation.data import huggingface_utils, types

    trajectories = [types.TrajectoryWithRew(e.obs["obs"], e.actions, None, e.terminated, e.rewards) for e in made]
    return huggingface_utils.trajectories_to_dataset(trajectories)


def imitation_folder(folder, made):
    _imitation_dataset(made).save_to_disk(folder / "rollouts", num_shards=2)
    return folder / "rollouts"


def imitation_from_a_hub(folder, made):
    _imitation_dataset(made).to_parquet(folder / "hub" / "data" / "train-00000-of-00001.parquet")
    return folder / "hub"


def minari_hdf5(folder, made, both=(OBS, ACTIONS), data_format="hdf5"):
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    (folder / "set-v0").mkdir()
    storage = MinariStorage.new(folder / "set-v0" / "data", *both, data_format=data_format)
    buffers = []
    for obs, actions, terminated, rewards in made:
        last = np.arange(len(actions)) == len(actions) - 1
        buffers.append(
            EpisodeBuffer(
                observations=obs["obs"] if "obs" in obs else {name[4:]: column for name, column in obs.items()},
                actions=actions,
                rewards=rewards,
                terminations=last & terminated,
                truncations=last & (not terminated),
                infos={},
            )
        )
    with warnings.catch_warnings(action="ignore"):
        storage.update_episodes(buffers)
    return folder / "set-v0"


def minari_arrow(folder, made, both=(OBS, ACTIONS)):
    return minari_hdf5(folder, made, both, "arrow")


def minari_parquet(folder, made, both=(OBS, ACTIONS)):
    return minari_hdf5(folder, made, both, "parquet")


def di_engine(folder, made, action_unit=2.0, n_step=1, protocol=4):
    """Rows as the spec of its writer has them. An observation is a view into its episode's tensor."""
    rows = []
    for obs, actions, terminated, _ in made:
        obs = torch.as_tensor(obs["obs"])
        for t, action in enumerate(actions):
            ahead = min(t + n_step, len(actions))
            action = torch.as_tensor(np.atleast_1d(action / action_unit if action.dtype.kind == "f" else action))
            row = {"obs": obs[t], "next_obs": obs[ahead], "action": action, "reward": torch.ones(n_step)}
            rows.append(row | {"done": np.bool_(terminated and ahead == len(actions)), "collect_iter": 0})
    (folder / "expert_data.pkl").write_bytes(pickle.dumps(rows, protocol))
    return folder / "expert_data.pkl"


MINARI = [minari_hdf5, minari_arrow, minari_parquet]
WRITERS = [our_npz, our_folder, imitation_npz, imitation_folder, imitation_from_a_hub, *MINARI, di_engine]
