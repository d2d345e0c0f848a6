import json
import pickle
import shutil
import warnings

import demonstration_files as files
import h5py
import numpy as np
import pytest
from conftest import reference_data
from demonstration_files import ACTIONS, OBS, episodes
from gymnasium import spaces
from toy_envs import OBSERVATIONS

from rlfb.data.demonstrations import read_demonstrations, recording
from rlfb.errors import RlfbError

each_format = pytest.mark.parametrize("write", files.WRITERS, ids=lambda write: write.__name__)


def assert_holds(found, made, tolerance=0):
    steps = found.at(np.arange(len(found))).columns
    for name in made[0].obs:
        assert np.allclose(steps[name], np.concatenate([e.obs[name][:-1] for e in made]), 0, tolerance)
        assert np.allclose(steps["next_" + name], np.concatenate([e.obs[name][1:] for e in made]), 0, tolerance)
    assert np.allclose(steps["action"], np.concatenate([e.actions for e in made]), 0, 1e-6)


@each_format
def test_every_format_gives_the_same_steps(tmp_path, write):
    found = read_demonstrations(write(tmp_path, episodes()), OBS, ACTIONS)
    assert_holds(found, episodes())
    steps = found.at(np.arange(12))
    assert np.flatnonzero(steps.terminated).tolist() == [7]
    assert not found.has_episodes or np.flatnonzero(steps.first).tolist() == [0, 5, 8]


@pytest.mark.parametrize("write", [files.our_npz, files.our_folder, *files.MINARI])
def test_dicts_pictures_and_discrete_values_are_read(tmp_path, write):
    both = OBSERVATIONS["dict"](), spaces.MultiDiscrete([2, 4])
    assert_holds(read_demonstrations(write(tmp_path, episodes(*both), both), *both), episodes(*both))


@pytest.mark.parametrize("write", files.MINARI[:2])
def test_minaris_jpegs_are_decoded(tmp_path, write):
    both = spaces.Box(0, 255, (32, 40, 3), np.uint8), spaces.Discrete(3)
    made = episodes(*both)
    for episode in made:
        episode.obs["obs"][:] = episode.obs["obs"][:, :1, :1]
    assert_holds(read_demonstrations(write(tmp_path, made, both), *both), made, tolerance=3)


def test_imitation_and_minari_read_what_rlfb_writes(tmp_path):
    import minari
    from imitation.data import serialize

    made = episodes()
    for path in (files.our_npz(tmp_path, made), files.our_folder(tmp_path, made)):
        with warnings.catch_warnings(action="ignore"):
            theirs = serialize.load_with_rewards(path)
        for trajectory, episode in zip(theirs, made, strict=True):
            assert np.array_equal(trajectory.obs, episode.obs["obs"])
            assert np.array_equal(trajectory.acts, episode.actions)
            assert (trajectory.terminal, trajectory.infos[0]) == (episode.terminated, {})
    dataset = minari.MinariDataset(tmp_path / "demos" / "data")
    assert (dataset.observation_space, dataset.action_space, dataset.spec.total_steps) == (OBS, ACTIONS, 12)
    assert np.array_equal(dataset[1].observations, made[1].obs["obs"])
    assert (dataset[1].terminations.tolist(), dataset[0].truncations[-1]) == ([False, False, True], True)


def test_imitations_real_files_flag_time_limits_which_are_not_taken_for_terminations():
    folder = reference_data("demonstrations", "imitation's demonstrations")
    found = read_demonstrations(folder / "pendulum.npz", OBS, ACTIONS, n_episodes=4, time_limit=200)
    assert (len(found), found.termination_rate) == (800, 0)
    both = spaces.Box(-5, 5, (4,)), spaces.Discrete(2)
    steps = read_demonstrations(folder / "cartpole.npz", *both, time_limit=500).at(np.arange(26964))
    assert steps.first.sum() == 57 and steps.terminated.any() and steps.truncated.any()


@pytest.mark.parametrize(("time_limit", "rate"), [(4, 0), (12, 1 / 4)])
def test_di_engines_done_is_a_time_limit_if_time_limits_explain_it(tmp_path, time_limit, rate):
    made = [episode._replace(terminated=True) for episode in episodes(lengths=(4, 4, 4))]
    found = read_demonstrations(files.di_engine(tmp_path, made, n_step=3), OBS, ACTIONS, time_limit=time_limit)
    assert (found.termination_rate, found.steps_to_next_obs) == (rate, 3)


@pytest.mark.parametrize("protocol", [2, 5])
def test_di_engines_atari_frames_become_the_envs(tmp_path, protocol):
    both = spaces.Box(0, 255, (4, 8, 8), np.uint8), spaces.Discrete(6)
    made = episodes(*both)
    scaled = [e._replace(obs={"obs": np.float32(e.obs["obs"] / 255)}) for e in made]
    files.di_engine(tmp_path, scaled, protocol=protocol)
    assert_holds(read_demonstrations(tmp_path, *both), made)


def test_channels_last_become_the_envs(tmp_path):
    both = spaces.Box(0, 255, (4, 8, 8), np.uint8), spaces.Discrete(6)
    made = episodes(*both)
    moved = [e._replace(obs={"obs": e.obs["obs"].transpose(0, 2, 3, 1)}) for e in made]
    assert_holds(read_demonstrations(files.imitation_npz(tmp_path, moved), *both), made)


def test_actions_are_stretched_from_the_bounds_that_a_file_states(tmp_path):
    made, unit = episodes(), spaces.Box(-1, 1, (1,))
    halved = [e._replace(actions=e.actions / 2) for e in made]
    for write in (files.minari_hdf5, files.our_npz):
        assert_holds(read_demonstrations(write(tmp_path, halved, (OBS, unit)), OBS, ACTIONS), made)


def test_a_doubtful_action_scale_is_refused_until_it_is_given(tmp_path):
    made = episodes()
    made[0].actions[0] = 2
    halved = files.imitation_npz(tmp_path, [e._replace(actions=e.actions / 2) for e in made])
    for path, scale in ((halved, "unit"), (files.di_engine(tmp_path, made, action_unit=1), "env")):
        with pytest.raises(RlfbError, match=f"{path.name}.*-1..1.*action_scale=unit"):
            read_demonstrations(path, OBS, ACTIONS)
        assert_holds(read_demonstrations(path, OBS, ACTIONS, action_scale=scale), made)


def test_a_file_may_have_no_actions(tmp_path):
    found = read_demonstrations(files.imitation_npz(tmp_path, episodes(), acts=None, terminal=None), OBS, ACTIONS)
    assert (len(found.at(np.arange(12))), found.has_actions) == (12, False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": np.zeros((15, 4))}, r"shape \(4,\), but the env's is Box\(-9.0, 9.0, \(3,\)"),
        ({"obs": np.full((15, 3), np.nan)}, "obs has NaN or infinity in row 0"),
        ({"obs": np.full((15, 3), 50.0)}, "far outside the env's"),
        ({"obs": np.zeros((12, 3))}, "one more observation than actions"),
        ({"obs": np.array([print] * 15)}, "allow_pickle"),
        ({"acts": np.zeros(12, int)}, "actions are discrete"),
        ({"acts": np.full((12, 1), 3.0)}, "leave the env's bounds"),
        ({"indices": [8, 5]}, "indices"),
        ({"indices": None}, "needs the arrays obs and indices"),
        ({"rlfb": json.dumps({"version": 2})}, "format version 2"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_name_and_cause(tmp_path, changes, message):
    with pytest.raises(RlfbError, match=f"final.npz.*{message}"):
        read_demonstrations(files.imitation_npz(tmp_path, episodes(), **changes), OBS, ACTIONS)


@each_format
def test_a_file_past_the_limit_is_refused(tmp_path, write, monkeypatch):
    monkeypatch.setattr(recording, "MEMORY_SHARE", 1e-10)
    with pytest.raises(RlfbError, match="half of this machine's memory"):
        read_demonstrations(write(tmp_path, episodes()), OBS, ACTIONS)


@each_format
def test_a_cut_file_is_refused_and_an_altered_one_never_crashes(tmp_path, write):
    path, rng = write(tmp_path, episodes()), np.random.default_rng(0)
    if write is files.our_folder:
        shutil.rmtree(path / "data")
    victim = path if path.is_file() else max(filter(lambda p: p.is_file(), path.rglob("*")), key=_weight)
    whole = victim.read_bytes()
    for size in rng.integers(len(whole) - 16, size=6):
        victim.write_bytes(whole[:size])
        with pytest.raises(RlfbError, match=path.name):
            read_demonstrations(path, OBS, ACTIONS)
    for place in rng.integers(len(whole), size=20):
        victim.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            steps = read_demonstrations(path, OBS, ACTIONS).at(np.arange(3))
        except RlfbError as error:
            assert path.name in str(error)
        else:
            assert np.isfinite(steps.obs).all() and np.abs(steps.action).max() <= 2


def _weight(path):
    return (path.suffix != ".json", path.stat().st_size)


def test_no_file_runs_code_or_reads_another(tmp_path):
    class Runs:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    class InStorage:
        def __reduce__(self):
            import torch

            return torch.storage._load_from_bytes, (pickle.dumps(Runs()),)

    for payload in (Runs(), InStorage()):
        (tmp_path / "expert_data.pkl").write_bytes(pickle.dumps([{"obs": payload}]))
        with pytest.raises(RlfbError, match=r"expert_data\.pkl"):
            read_demonstrations(tmp_path / "expert_data.pkl", OBS, ACTIONS)
    assert not (tmp_path / "ran").exists()
    path = files.minari_hdf5(tmp_path, episodes())
    with h5py.File(path / "data" / "main_data.hdf5", "a") as file:
        del file["episode_0/observations"]
        file.create_dataset("episode_0/observations", (6, 3), "f", external=[(tmp_path / "expert_data.pkl", 0, 72)])
    with pytest.raises(RlfbError, match="points to another file"):
        read_demonstrations(path, OBS, ACTIONS)
