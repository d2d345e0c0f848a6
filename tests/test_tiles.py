import json
import pickle
import shutil
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest
import torch
from conftest import reference_data
from gymnasium.utils.env_checker import check_env
from helpers import assembled, metrics, resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb import registry
from rlfb.cli import main
from rlfb.data.tables import read_table
from rlfb.envs.tiles import embedding, yardsticks
from rlfb.envs.tiles.boards import Prior, count, to_tiles
from rlfb.envs.tiles.generated import generated_sets
from rlfb.protocols import FIRST_TRAINING_SEED, TARGETS
from rlfb.sweeps.search import Search
from rlfb.sweeps.training import Training
from rlfb.training.launch import resolve

TINY = "experiment=tiles n_envs=8 algo.n_steps=8 algo.batch_size=32 algo.lstm_hidden_size=8 total_timesteps=128"
TOP_ROW = [[1, 1, 1, 1], [0] * 4, [0] * 4, [0] * 4]
ROWS = np.arange(4000)


def task(**settings):
    return registry.build("env", {"name": "tiles", **settings})


@pytest.fixture(scope="session")
def authors():
    return reference_data("tiles", "the tile task's boards and traces")


@pytest.fixture
def data(tmp_path):
    """A small folder in the authors' layout. Its first three boards are test boards, and its first eight annotated."""
    folder, prior = tmp_path / "data", generated_sets().prior.most_frequent(12)
    folder.mkdir()
    boards = to_tiles(prior).reshape(-1, 4, 4).astype(int)
    starts = np.column_stack(np.divmod(to_tiles(prior).argmax(1), 4))
    arrays = {"gsp_4x4_full": boards, "gsp_4x4_full_probs": np.arange(1, 13), "500_gsp_samples": boards[:8]}
    arrays |= {"gsp_4x4_sample": boards[:3], "gsp_4x4_sample_starts": starts[:3]}
    arrays |= {"gsp_4x4_null_sample": boards[-2:].astype(np.float32), "gsp_4x4_null_sample_starts": starts[-2:]}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    np.savez(folder / "program_embeddings.npz", library=np.eye(8), no_library=-np.ones((8, 5)))
    (folder / "human_descriptions.json").write_text(json.dumps([["red " * i + "row", "white"] for i in range(8)]))
    return folder


@pytest.fixture
def text_model(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("RLFB_CACHE_DIR", str(tmp_path / "cache"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "white", "row"]
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(tmp_path / "model")
    sizes = {"hidden_size": 6, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.RobertaConfig(vocab_size=len(words), pad_token_id=0, **sizes)
    transformers.RobertaModel(config).save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


def test_the_golden_traces_match_exactly_even_back_to_back(authors):
    envs = {limit: gymnasium.make("rlfb/Tiles-v0", max_episode_steps=limit) for limit in (25, 120)}
    simulator, row = task().make(1), np.array([0])
    for trace in json.loads((authors / "golden_traces.json").read_text())["episodes"]:
        env = envs[trace["max_steps"]]
        start, _ = env.reset(options={"board": np.reshape(trace["board"], (4, 4)), "start": trace["start"]})
        simulator.reset(row, np.array([FIRST_TRAINING_SEED * (trace["max_steps"] == 25)]))
        simulator.lay_out(row, env.unwrapped.envs.boards, np.array([trace["start"]]) @ [4, 1])
        obs, *outcomes, infos = zip(*map(env.step, trace["actions"]), strict=True)
        assert np.array_equal([start, *obs], trace["observations"])
        assert list(map(list, outcomes)) == [trace[key] for key in ("rewards", "terminated", "truncated")]
        assert infos[-1]["white_tiles"] == trace["white_revealed"]
        assert [simulator.step(row, np.array([action])).truncated[0] for action in trace["actions"]] == trace[
            "truncated"
        ]


def test_the_yardsticks_and_training_sets_equal_the_reference(authors):
    plain, grounded = task(data_dir=str(authors)).sets, task(data_dir=str(authors), grounding="auto").sets
    assert [(len(s.prior.boards), s.prior.counts.sum()) for s in (plain, grounded)] == [(7934, 22643), (475, 5672)]
    reference = json.loads((authors / "reference_scores.json").read_text())
    for test in (plain.main, plain.control):
        found, expected = yardsticks.yardsticks(test, plain.prior), reference[test.name]
        found["bayes_train"] = found.pop("Bayesian")
        found["bayes_train_475"] = yardsticks.yardsticks(test, grounded.prior)["Bayesian"]
        mean, std = yardsticks.white_tiles(yardsticks.nearest_neighbours, test)
        assert std == pytest.approx(expected["heuristic_std"], abs=1e-6)
        assert np.flatnonzero(std == 0).tolist() == expected["zero_std_boards"]
        for name, scores in found.items():
            assert scores == pytest.approx(expected["players"][name]["white_per_board"], abs=1e-6)
            z = np.nanmean(yardsticks.z_scores(scores, mean, std))
            assert z == pytest.approx(expected["players"][name]["mean_z"], abs=1e-3)


@pytest.mark.parametrize(("name", "grounding"), [("nogrounding", "none"), ("grounding", "auto")])
def test_the_published_settings_equal_the_authors_files(authors, name, grounding):
    published = pickle.loads((authors / f"hyperparams_{name}.pkl").read_bytes())
    del published["activation_fn"]
    algo = resolve([f"hyperparams=tiles_{name}", f"env.grounding={grounding}"]).config.algo
    assert {key: algo[key] for key in published} == published


@pytest.mark.parametrize(("name", "grounding"), [("nogrounding", "none"), ("grounding", "auto")])
def test_original_is_the_published_setting_for_the_variant_on_the_published_network(tmp_path, name, grounding):
    named = resolve([f"hyperparams=tiles_{name}", f"env.grounding={grounding}"]).config.algo
    with assembled(tmp_path, f"experiment=tiles hyperparams=original env.grounding={grounding}") as algo:
        assert algo.settings.model_dump() | {"name": "recurrent_ppo"} == named
    encoder, lstm, critic, heads = 160 + 65 * 16, 4 * 120 * (33 + 120 + 2), 34 * 120, 2 * (121 + 65) * 64 + 65 * 17
    assert sum(p.numel() for p in algo.agent.parameters()) == encoder + lstm + critic + heads


def test_the_rules_and_the_lag_of_one_step():
    env = gymnasium.make("rlfb/Tiles-v0", max_episode_steps=5, render_mode="rgb_array")
    check_env(env.unwrapped)
    for _ in range(2):  # nothing survives a reset
        start, _ = env.reset(options={"board": TOP_ROW, "start": (0, 0)})
        obs, rewards, terminated, truncated, _ = zip(*map(env.step, [1, 5, 0, 2, 3]), strict=True)
        assert start.tolist() == [1] + [-1] * 15 + [0] * 17 and not obs[0][16:].any()
        assert obs[1].tolist() == [1, 1, -1, -1, -1, 0] + [-1] * 10 + [0, 1] + [0] * 14 + [1]
        assert (rewards, terminated[-2:], any(truncated)) == ((1, -1, -4, 1, 5), (False, True), False)
    for options in ({"board": TOP_ROW, "start": (1, 0)}, {"board": np.zeros((4, 4))}, {"start": (0, 4)}, {"bord": 1}):
        with pytest.raises(rlfb.RlfbError):
            env.reset(options=options)
    env = gymnasium.make("rlfb/Tiles-v0", test_set="generated_null")
    assert [env.reset()[0].argmax() for _ in range(26)] == [*(starts := generated_sets().control.starts), starts[0]]


@given(st.integers(FIRST_TRAINING_SEED, 2**32 - 1), st.lists(st.integers(0, 15), min_size=25, max_size=25))
def test_an_episode_depends_on_its_seed_alone_and_its_rewards_add_up(seed, actions):
    envs, rows, rewards = (tiles := task()).make(3), np.array([2, 0]), []
    envs.reset(rows, np.array([seed, seed]))
    for action in actions:
        step = envs.step(rows, np.array([action, action]))
        rewards.append(step.reward[0])
        assert np.array_equal(*step.obs) and tiles.observation_space.contains(step.obs[0])
        if step.terminated[0]:
            break
    n_red = count(envs.boards[0])
    assert step.terminated[0] != step.truncated[0]
    assert envs.score(0) == (rewards.count(-1) if step.terminated[0] else 16 - n_red)
    assert step.terminated[0] == (rewards.count(1) == n_red - 2 and rewards[-1] == 5)


def test_training_draws_by_count_and_never_meets_a_held_out_board(data):
    envs = task(data_dir=str(data)).make(len(ROWS))
    envs.reset(ROWS, FIRST_TRAINING_SEED + ROWS)
    shares = [(envs.boards == board).mean() for board in generated_sets().prior.most_frequent(12)]
    assert shares[:3] == [0] * 3 and shares[3:] == pytest.approx(np.arange(4, 13) / 72, abs=0.02)
    assert not (envs.uncovered & ~envs.boards).any()
    commonest = envs.boards == np.bincount(envs.boards).argmax()
    assert np.bitwise_or.reduce(envs.uncovered[commonest]) == envs.boards[commonest][0]
    for grounding in ("none", "auto"):
        sets = task(validation=True, grounding=grounding).sets
        assert not np.isin([*sets.main.boards, *generated_sets().main.boards], sets.prior.boards).any()
        assert not np.isin(sets.main.boards, generated_sets().main.boards).any()


def test_yardsticks_on_boards_that_can_be_checked_by_hand():
    corner_pair, far_pair = 0b11, 1 | 1 << 15
    test = generated_sets().main._replace(boards=np.array([corner_pair, far_pair]), starts=np.array([0, 0]))
    found = yardsticks.yardsticks(test, Prior(np.array([corner_pair, far_pair]), np.array([1, 2])))
    expected = {"random": [7, 7], "heuristic": [1, 8 + 3], "Bayesian": [1, 0]}
    assert {name: scores.round(9).tolist() for name, scores in found.items()} == expected


def test_a_run_scores_both_sets_and_writes_the_published_arrays(tmp_path, data, capsys):
    overrides = f"{TINY} env.data_dir={data} env.max_test_steps=30 eval.n_episodes=31 eval.n_envs=7"
    result = train(run := tmp_path / "run", f"{overrides} seed=3 video.n_episodes=2")
    sets = task(data_dir=str(data)).sets
    table = {
        (row.cells["test_set"], row.cells["player"]): row
        for row in read_table(run / "yardsticks.csv", ["test_set", "player", "z"])
    }
    for test in (sets.main, sets.control):
        scores, choices = (
            np.load(run / f"raw_{kind}_ppo_orig_agent_{test.name}_3.npy") for kind in ("performance", "choices")
        )
        assert (scores.shape, scores.dtype, choices.shape) == ((6, len(test.boards)), float, (*scores.shape, 30, 2))
        finished = []
        for (i, number), score in np.ndenumerate(scores):
            red = to_tiles(test.boards[number])
            chosen = {test.starts[number], *(4 * row + column for row, column in choices[i, number] if row >= 0)}
            finished.append(chosen >= set(np.flatnonzero(red)))
            assert score == (len(chosen) - red.sum() if finished[-1] else 16 - red.sum())
        assert any(finished) and not all(finished)
    assert result.final["white_tiles_control"] == pytest.approx(scores.mean())
    assert result.final["z_control"] == pytest.approx(float(table["gsp_4x4_null", "agent"].cells["z"]))
    assert result.env_backend == "files" and "generated" not in capsys.readouterr().out
    with av.open(str(run / "videos" / "after.mp4")) as video:
        assert video.streams.video[0].frames > 2


def test_it_learns_on_generated_boards_says_so_and_is_reported(tmp_path, capsys):
    quick = "n_envs=128 algo.n_steps=8 algo.batch_size=256 algo.policy=lstm algo.lstm_hidden_size=32 eval.n_episodes=50"
    result = train(tmp_path / "a", f"experiment=tiles {quick} total_timesteps=20000 eval.n_episodes_during=50")
    assert "generated by rlfb" in capsys.readouterr().out and result.env_backend == "generated"
    assert result.final["true_return"] > result.initial["true_return"] / 2
    assert result.best["value"] == min(result.initial["white_tiles"], result.final["white_tiles"])
    train(tmp_path / "b", f"{TINY} env.grounding=auto")
    assert main(["report", str(tmp_path)]) == 0
    assert {path.stem for path in tmp_path.glob("report/figures/*test_set.svg")} == {
        "white_tiles_by_test_set",
        "z_by_test_set",
    }


def test_the_policy_never_sees_the_target_and_its_loss_reaches_only_the_encoder(tmp_path, data):
    grounded = f"{TINY} env.data_dir={data} env.grounding="
    for name in ("auto", "program_pen_library", "program_pen_nolibrary"):
        train(tmp_path / name, f"{grounded}{name} algo.aux_coef=0")
        assert same_weights(weights(tmp_path / name), weights(tmp_path / "auto"))
    train(tmp_path / "on", f"{grounded}auto algo.learning_rate=0.03")
    on, off = (metrics(tmp_path / name, "train/grounding_loss")[128] for name in ("on", "auto"))
    assert on < 0.7 * off

    with assembled(tmp_path, f"{grounded}auto algo.max_grad_norm=1e9") as algo:
        algo.run(64, lambda: None)
    steps = algo.feed.history.at(*algo.feed.history.index(0))
    assert (
        steps.obs.shape == (64, 33) and ((steps.obs[:, :16] == -1) | (steps.obs[:, :16] == steps.extra(TARGETS))).all()
    )
    rows, gradients = torch.from_numpy(algo.sequences.shuffled()), []
    for _ in range(2):
        gradients.append(algo.gradient(rows, *algo.rollout.take(rows), *algo.sequences.context(rows), report=False)[0])
        algo.feed.history._columns[f"extra.{TARGETS}"] += 3
    names, sizes = zip(*((name, p.numel()) for name, p in algo.agent.named_parameters()), strict=True)
    *changes, in_head = (gradients[0] - gradients[1]).split([*sizes, 2 * 17 * 16])
    assert in_head.any() and [bool(change.any()) for change in changes] == ["features_extractor" in n for n in names]


def test_descriptions_are_encoded_once_and_drawn_anew_at_each_step(tmp_path, data, text_model, monkeypatch, capsys):
    overrides = f"{TINY} env.data_dir={data} env.grounding=human env.text_model={text_model}"
    train(tmp_path / "first", overrides)
    assert "a substitute for the authors' embeddings" in capsys.readouterr().out
    alone = embedding.embed(["white"], text_model)[0]
    monkeypatch.setattr(embedding, "_encode", None)
    train(tmp_path / "cached", overrides)
    assert same_weights(weights(tmp_path / "first"), weights(tmp_path / "cached"))

    envs = task(data_dir=str(data), grounding="human", text_model=text_model).make(len(ROWS))
    envs.reset(ROWS, FIRST_TRAINING_SEED + ROWS)
    is_white = []
    for _ in range(2):
        is_white.append(np.isclose(envs.extras(ROWS)[TARGETS], alone, atol=1e-5).all(1))
        envs.step(ROWS, 0 * ROWS)
    assert [is_white[0].mean(), (is_white[0] & is_white[1]).mean()] == pytest.approx([0.5, 0.25], abs=0.03)
    monkeypatch.setattr(embedding, "find_spec", lambda _: None)
    with pytest.raises(rlfb.ConfigError, match=r"pip install '\.\[text\]'"):
        resolve([*overrides.split(), "env.grounding=synth"])


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_a_users_own_descriptions(tmp_path, separator, encoding):
    held_out = "".join(map(str, to_tiles(generated_sets().main.boards[0]).astype(int)))
    lines = [
        "Description,Board",
        "two  in a corner ,1100/0000/0000/0000",
        "",
        f"a test board,{held_out}",
        "a knight\u2019s move,1000 0010 0000 0000",
    ]
    (path := tmp_path / "mine.csv").write_text("\r\n".join(lines).replace(",", separator), encoding)
    found = task(grounding="text", descriptions=str(path))
    assert found.targets.texts == ["two in a corner", "a test board", "a knight\u2019s move"]
    assert found.sets.prior.boards.tolist() == [0b11, 1 | 1 << 6]
    for line, message in (
        ("1.111E+15,top row", ": board is '1.111E"),
        ("1111/0000/0000/0000,top, all", " has more cells"),
    ):
        path.write_text(f"board,description\n{line}\n")
        with pytest.raises(rlfb.ConfigError, match=f"mine.csv, line 2{message}"):
            task(grounding="text", descriptions=str(path))


def emptied(array):
    return array * (np.arange(len(array)) != 1)[:, None, None]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("gsp_4x4_full.npy", None, "is missing"),
        ("gsp_4x4_full.npy", lambda a: a.reshape(-1, 16), r"shape \(12, 16\), but should have \(n, 4, 4\)"),
        ("gsp_4x4_full.npy", emptied, "entry 1 .* is an empty board"),
        ("gsp_4x4_full.npy", lambda a: a.astype(object), "plain numbers"),
        ("gsp_4x4_full_probs.npy", lambda a: a[1:], "should have"),
        ("gsp_4x4_full_probs.npy", lambda a: -a, "is negative"),
        ("gsp_4x4_full_probs.npy", lambda a: a * np.nan, "finite"),
        ("gsp_4x4_sample.npy", lambda a: 2 * a, "neither 0"),
        ("gsp_4x4_null_sample.npy", lambda a: a[:0], "should have"),
        ("gsp_4x4_sample_starts.npy", lambda a: a + 4, "from 0 to 3"),
        ("500_gsp_samples.npy", emptied, "empty board"),
        ("program_embeddings.npz", b"PK", "Cannot read"),
        ("human_descriptions.json", b"[[]]", "each of the 8 boards"),
    ],
)
def test_a_bad_file_is_refused_by_name(data, name, damage, message):
    if callable(damage):
        np.save(data / name, damage(np.load(data / name)))
    else:
        (data / name).write_bytes(damage) if damage else (data / name).unlink()
    with pytest.raises(rlfb.ConfigError, match=message) as error:
        task(data_dir=str(data), grounding="human" if "human" in name else "program_pen_library")
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.data_dir=nowhere", "nowhere is not a folder"),
        ("env.grounding=human", "needs the authors' data"),
        ("env.grounding=text", "needs env.descriptions"),
        ("env.grounding=auto algo=ppo", "needs an encoder to ground"),
        ("hyperparams=tiles_grounding", r"needs an env with grounding targets \(env.grounding\)"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    with pytest.raises(rlfb.ConfigError, match=message):
        resolve(["experiment=tiles", *overrides.split()])


def test_a_search_scores_validation_boards_unless_told_otherwise(monkeypatch):
    seen = []
    monkeypatch.setattr(Training, "begin", lambda self, view, _: seen.append(view.values["env.validation"]))
    monkeypatch.setattr(Search, "run", lambda *_: None)
    for typed in ([], ["env.validation=false"]):
        assert main(["train", "-m", "experiment=tiles", "algo.gamma=interval(0.1,0.9)", *typed]) == 0
    assert seen == [True, False]


def test_a_stored_run_and_a_stored_embedding_still_open(tmp_path, monkeypatch, capsys):
    run = shutil.copytree(Path(__file__).with_name("samples") / "v1_tiles", tmp_path / "run")
    assert main(["eval", str(run)]) == 0
    final = json.loads((run / "result.json").read_text())["final"]
    assert json.loads(capsys.readouterr().out)["white_tiles"] == pytest.approx(final["white_tiles"])
    assert resume(run, "total_timesteps=64").env_steps == 64
    monkeypatch.setenv("RLFB_CACHE_DIR", str(run / "cache"))
    monkeypatch.setattr(embedding, "_encode", None)
    assert embedding.embed(["the top row"], "FacebookAI/roberta-base").shape == (1, 768)
