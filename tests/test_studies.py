"""Studies of interfaces, and rankings of agents. A script stands in for every participant."""

import csv
import io
import json
import shutil
from contextlib import closing

import av
import numpy as np
import pytest
from helpers import NAVIGATION, train
from people import better_side, put, queue, serving
from scipy import optimize, stats

from rlfb.cli import main
from rlfb.data import ratings
from rlfb.data.labels import LabelStore
from rlfb.envs.navigation.first_person import WIDTH, first_person

CUE = "env.id=toy_envs:Cue-v0 n_envs=4 algo.n_steps=32 total_timesteps=2560 reward=mix"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def room(clip):
    return clip.arrays["obs.task_obs"][:, 2].mean()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    runs = [str(train(folder / str(seed), f"{NAVIGATION} env.max_episode_steps=8 seed={seed}").path) for seed in (0, 1)]
    options = f"--out {folder}/study --pairs 6 --practice 1 --conditions 2D_TD=top_down,2D_FPV=first_person,VR"
    assert main(["study", *runs, *options.split()]) == 0
    return folder / "study"


def test_a_study_from_building_to_a_trained_condition(built, tmp_path):
    study, seen = shutil.copytree(built, tmp_path / "study"), {}
    with serving(["label", study], tmp_path / "log") as (_, client):
        for name in map(str, range(6)):
            while pairs := queue(client, name)["pairs"]:
                pair, sign = pairs[0], -1 if pairs[0]["condition"] == "VR" else 1
                side = better_side(study, pair, lambda clip, sign=sign: sign * room(clip))
                put(client, pair, "left" if pair["practice"] else side, name, seconds=2 + sign)
                seen.setdefault(name, []).append((pair["condition"], pair["id"]))
        by_condition = {c: queue(client, "late", condition=c)["pairs"][0]["left"] for c in ("2D_FPV", "VR")}
        assert by_condition["VR"]["video"] is None
        trajectory = client.get(by_condition["VR"]["trajectory"]).json()
        assert len(trajectory["trace"]["path"]) == len(trajectory["actions"]) + 1 and trajectory["trace"]["boxes"]
        with av.open(io.BytesIO(client.get(by_condition["2D_FPV"]["video"]).content)) as video:
            assert next(video.decode()).width == WIDTH
    assert len({tuple(condition for condition, _ in order[::7]) for order in seen.values()}) == 6
    assert all([pair for _, pair in order[::7]] == [0] * 3 and len(set(order)) == 21 for order in seen.values())
    assert len({next(pair for c, pair in order if c == "VR" and pair) for order in seen.values()}) == 6

    assert main(["report", str(study)]) == 0
    conditions = rows_of(study / "report" / "conditions.csv")
    assert [(row["people"], row["answers"], row["median seconds"], row["agreement"]) for row in conditions] == [
        *[("6", "36", "3.0", "1.0")] * 2,
        ("6", "36", "1.0", "1.0"),
    ]
    assert [row["same person"] for row in rows_of(study / "report" / "agreement.csv")] == ["1.0", "0.0", "0.0"]
    assert main(["fit-reward", str(study), "--out", str(tmp_path / "models"), "folds=2"]) == 0
    fitted = json.loads((tmp_path / "models" / "fit.json").read_text())["models"]
    assert {name: (fit["labels"], fit["held_out"]) for name, fit in fitted.items()} == dict.fromkeys(
        ("2D_TD", "2D_FPV", "VR"), (36, "participants")
    )
    result = train(tmp_path / "run", f"{NAVIGATION} condition=VR reward.model_dir={tmp_path}/models")
    assert result.condition == "VR" and result.reward_model


def test_both_clips_of_a_pair_start_alike_and_a_study_is_never_overwritten(built, capsys):
    with closing(LabelStore(built / "labels.sqlite")) as store:
        starts = np.array([[clip.arrays["obs.scan"][0] for clip in store.query(i)[1:]] for i in range(7)])
    assert (starts[:, 0] == starts[:, 1]).all() and len(np.unique(starts[:, 0], axis=0)) == 7
    runs = [str(built.parent / name) for name in "01"]
    assert main(["study", *runs, "--out", str(built)]) == 1
    assert main(["study", *runs, "--out", f"{built}2", "--conditions", "A=top_dwon"]) == 2
    assert "Did you mean top_down?" in capsys.readouterr().err


def test_the_first_person_view_has_the_person_on_the_side_where_they_stand():
    scene = {"path": [[0, 0, np.pi / 2]], "goal": [0, -2], "boxes": [], "goal_radius": 0.36, "person_radius": 0.15}
    for x, is_left in ((-1, True), (1, False)):
        picture = first_person(scene | {"person": [x, 2], "end": None}).astype(int)
        columns = np.flatnonzero((picture[..., 0] - picture[..., 2] > 110).any(0))
        assert columns.mean() == pytest.approx(WIDTH / 4 if is_left else 3 * WIDTH / 4, abs=3)
    hidden = first_person(scene | {"person": [0, 3], "boxes": [[0, 1, 0.15, 0.15]], "end": None}).astype(int)
    assert not (hidden[..., 0] - hidden[..., 2] > 110).any()


def test_people_rank_agents_blind_and_the_report_on_the_runs_says_so(tmp_path):
    runs = [train(tmp_path / name, f"{CUE} reward.weights={{env:{sign}}}").path for name, sign in (("a", -1), ("b", 1))]
    with serving(["label", *runs, "--pairs", 10], tmp_path / "log") as (_, client):
        (ranking,) = runs[0].glob("rankings/*")
        assert str(tmp_path) not in client.get("/api/about").text + json.dumps(queue(client))
        sides = []
        while pairs := queue(client)["pairs"]:
            sides.append(put(client, pairs[0], better_side(ranking, pairs[0]))["choice"])
    assert len(sides) == 10
    with serving(["label", *runs[::-1], "--pairs", 10], tmp_path / "log") as (_, client):
        assert queue(client)["answered"] == 10
    assert main(["report", *map(str, runs), "--out", str(tmp_path / "report")]) == 0
    best, worst = rows_of(tmp_path / "report" / "ratings.csv")
    assert best["agent"] == str(runs[1]) and float(best["win rate low"]) > 0.5
    assert float(best["rating low"]) > 0 > float(worst["rating high"])
    assert "win rate" in (tmp_path / "report" / "report.html").read_text()


def test_ratings_are_the_maximum_likelihood_ones():
    wins = np.random.default_rng(0).integers(0, 9, (4, 4)) * (1 - np.eye(4))
    counts = wins + (1 - np.eye(4)) * ratings.PRIOR_WINS / 3
    logs = optimize.minimize(lambda x: (counts * np.logaddexp(0, x - x[:, None])).sum(), np.zeros(4)).x
    np.testing.assert_allclose(ratings.ratings(wins), (logs - logs.mean()) * 400 / np.log(10), atol=0.05)
    assert ratings.ratings(np.array([[0, 9.5], [0.5, 0]])) == pytest.approx([200, -200])


def test_win_rates_have_wilsons_interval():
    expected = stats.binomtest(7, 10).proportion_ci(method="wilson")
    assert ratings.win_rate(np.repeat([1.0, 0], [7, 3])) == pytest.approx((0.7, *expected), abs=1e-6)
