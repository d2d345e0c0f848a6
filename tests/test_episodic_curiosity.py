import re
import shutil
from collections import Counter
from pathlib import Path

import av
import bare
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import NAVIGATION, metrics, resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st
from test_runs import crash_at

import rlfb
from rlfb import registry
from rlfb.cli import main
from rlfb.data.cells import Visits
from rlfb.data.files import load_tree, save_tree
from rlfb.data.spaces import to_json
from rlfb.reports.visits import shares
from rlfb.rewards.curiosity.bonus import EpisodicBonus
from rlfb.rewards.curiosity.memory import Slots, similarity
from rlfb.rewards.curiosity.pairs import draw_pairs
from rlfb.rewards.curiosity.reachability import FILE_NAME, KIND, Reachability, load_reachability

HALLWAY = "env.id=toy_corridor:Hallway-v0 env.cell_size=1 eval.deterministic=false"
HALLWAY += " n_envs=4 algo.n_steps=30 algo.n_epochs=2"
EC = "reward=episodic_curiosity reward.warmup_steps=240 reward.buffer_steps=240 reward.epochs=1"
SAMPLE = Path(__file__).with_name("samples") / "v1_reachability.safetensors"
SEEDS = st.integers(0, 2**32 - 1)


class Ruler(Reachability):
    """Observations that are less than 1 apart are reachable, and no others."""

    def __init__(self):
        super().__init__(to_json(spaces.Box(-99, 99, (1,))), "small", 1, "distance", [])
        self.compare.bias.data.fill_(900)
        self.unit = 30

    def embed(self, frames):
        return self.unit * torch.as_tensor(frames["obs"], dtype=torch.float32)


def bonus_of(n_envs=1, network=None, **values):
    plain = {"additive": 0, "aggregation": "max", "threshold": 0.5}
    settings = registry.get("reward", "episodic_curiosity").settings(plain | values)
    return EpisodicBonus(network or Ruler(), settings, n_envs, 0, keeps_frames=True)


def walk(bonus, *places, first=True, ends=False):
    """One env's bonuses on its way through these places."""
    frames, last = [{"obs": np.float32([[place]])} for place in places], len(places) - 2
    flags = [(np.array([first and t == 0]), np.array([ends and t == last])) for t in range(last + 1)]
    return [round(float(bonus(frames[t], frames[t + 1], *flags[t])[0]), 3) for t in range(last + 1)]


@given(SEEDS, st.lists(st.integers(1, 25), min_size=1, max_size=4))
def test_each_aggregation_reads_only_the_filled_slots(seed, sizes):
    scores = np.random.default_rng(seed).random((len(sizes), 25))
    rules = {
        "percentile": lambda row: np.percentile(row, 90),
        "max": max,
        "nth_largest": lambda row: sorted(row, reverse=True)[:10][-1],
        "relative_count": lambda row: np.mean(row > 0.5),
    }
    for name, rule in rules.items():
        expected = [rule(row[:size]) for row, size in zip(scores, sizes, strict=True)]
        np.testing.assert_allclose(similarity(scores, np.array(sizes), name), expected)


def test_a_full_memory_drops_its_oldest_entry_or_any():
    taken = {}
    for replacement in ("fifo", "random"):
        slots = Slots(2, 3, replacement, np.random.default_rng(0))
        taken[replacement] = [int(slots.take(np.array([1]))[0]) for _ in range(300)]
        assert slots.sizes.tolist() == [0, 3]
    assert taken["fifo"] == [0, 1, 2] * 100 != taken["random"]
    assert taken["random"][:3] == [0, 1, 2]
    assert min(Counter(taken["random"]).values()) > 70


def test_the_bonus_pays_for_what_is_out_of_reach_of_the_episodes_memory():
    bonus = bonus_of()
    # 0.8 is not stored, so 1.6 is new; the start was stored, so 0 is not.
    assert walk(bonus, 0, 0.8, 1.6, 0, 5, 9, ends=True) == [-0.5, 0.5, -0.5, 0.5, 0]
    assert walk(bonus, 5, 0, 5) == [0.5, -0.5]
    assert walk(bonus_of(additive=0.5), 0, 0, 3) == [0, 1]
    assert walk(bonus_of(threshold=2), 0, 0.8, 1.6) == [-0.5, -0.5]
    assert walk(bonus_of(memory_size=2), 0, 3, 6, 0) == [0.5, 0.5, 0.5]


def test_memories_follow_the_network_when_it_changes():
    bonus = bonus_of(network=(network := Ruler()))
    walk(bonus, 0, 10)
    network.unit = 60
    bonus.embed_again()
    assert walk(bonus, 10, 10, 5, first=False) == [-0.5, 0.5]


@pytest.mark.parametrize("comparator", ["distance", "dot", "mlp"])
def test_a_batch_of_envs_is_scored_as_each_would_be_alone(comparator):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = Reachability(to_json(spaces.Box(-9, 9, (2,))), "small", 4, comparator, [8])
    options = {"network": network, "aggregation": "percentile", "threshold": 0.8, "memory_size": 6}
    together, alone = bonus_of(3, **options), [bonus_of(**options) for _ in range(3)]
    for first in [np.ones(3, bool), *(rng.random((20, 3)) < 0.15)]:
        (before, after), done = rng.uniform(-9, 9, (2, 3, 2)), np.zeros(3, bool)
        singly = [one({"obs": before[[i]]}, {"obs": after[[i]]}, first[[i]], done[[i]]) for i, one in enumerate(alone)]
        np.testing.assert_allclose(together({"obs": before}, {"obs": after}, first, done), np.ravel(singly), atol=1e-5)


@given(SEEDS, st.integers(1, 90), st.sampled_from(["disjoint", "stride_5", "stride_k", "balanced", "across"]))
def test_pairs_are_near_or_far_and_within_the_episode(seed, length, sampler):
    pairs = draw_pairs(length, sampler, 3, 15, np.random.default_rng(seed))
    distances = np.abs(pairs[:, 0] - pairs[:, 1])
    assert ((pairs >= 0) & (pairs < length)).all()
    assert (((distances >= 1) & (distances <= 3)) | ((distances > 15) & (sampler != "across"))).all()
    if sampler == "balanced":
        assert (distances <= 3).sum() * 2 == len(pairs) == len({frozenset(pair) for pair in pairs.tolist()})


@pytest.mark.parametrize(("sampler", "steps_per_pair"), [("disjoint", 6), ("stride_k", 6), ("stride_5", 4)])
def test_the_published_samplers_give_balanced_pairs_at_their_rates(sampler, steps_per_pair):
    pairs = draw_pairs(12_000, sampler, 9, 45, np.random.default_rng(0))
    steps = np.clip(pairs[:, 1] - pairs[:, 0], -10, 10)
    assert 12_000 / len(pairs) == pytest.approx(steps_per_pair, rel=0.05)
    assert np.histogram(steps, [-9, 0, 9.5])[0] / len(pairs) == pytest.approx([0.25] * 2, abs=0.03)


def test_the_published_network_has_the_published_size():
    network = Reachability(to_json(spaces.Box(0, 255, (120, 160, 3), np.uint8)), "resnet18", 512, "mlp", [512] * 4)
    convolutions = [module for module in network.modules() if isinstance(module, torch.nn.Conv2d)]
    assert (len(convolutions), sum(module.weight.numel() for module in convolutions)) == (20, 11_166_912)
    assert [m.out_features for m in network.modules() if isinstance(m, torch.nn.Linear)] == [512] * 5 + [2]
    assert network.embed({"obs": np.zeros((1, 120, 160, 3), np.uint8)}).shape == (1, 512)


@pytest.mark.parametrize(("weight", "least", "most"), [(1, 45, 61), (-1, 1, 4)])
def test_curiosity_alone_walks_down_the_hallway_and_its_opposite_stays(tmp_path, weight, least, most):
    curious = f"reward=mix reward.weights.episodic_curiosity={weight} reward.episodic_curiosity.warmup_steps=960"
    learner = "n_envs=16 total_timesteps=5760 algo.learning_rate=0.01 algo.gamma=0.9 algo.normalize_value=true"
    result = train(tmp_path, f"{HALLWAY} {curious} {learner} algo.normalize_observations=true")
    assert 4 < result.initial["coverage"] < 15
    assert least <= result.final["coverage"] <= most


def test_cells_are_equally_wide_on_both_sides_of_an_axis():
    visits, row = Visits(1, 30), np.array([0])
    visits.start(row, np.array([[1.0, 1.0]]))
    assert [visits.enter(row, np.array([[x, 1.0]]))[0] for x in (29, -1, -29, 30, 1)] == [0, 1, 0, 1, 0]
    assert shares([visits.trace(0), {"cells": [[0, 0, 1], [0, 0, 2]]}]) == {(-1, 0): 0.5, (0, 0): 1, (1, 0): 0.5}


@pytest.mark.parametrize(("true_reward", "headline"), [(True, "true_return"), (False, "coverage")])
def test_a_users_env_without_a_reward_is_scored_by_coverage(true_reward, headline):
    assert bare.checked(f"{HALLWAY} env.true_reward={true_reward} reward=grid_oracle").task.headline == headline


def test_rewards_sense_an_episodes_own_last_position_and_frame(tmp_path):
    mix = "reward=mix reward.weights={grid_oracle:1,episodic_curiosity:1}"
    with bare.assembled(tmp_path, f"{HALLWAY} n_envs=1 env.max_episode_steps=2 {mix}") as algo:
        steps = [algo.recorder.advance(np.array([0])) for _ in range(4)]
        stored = algo.feed.history.at(*algo.feed.history.index(0))
    assert [[seen[0, 0] for seen in step.sensed("position")] for step in steps] == [[0, 1], [1, 2]] * 2
    assert [[seen.max() for seen in step.sensed("camera")] for step in steps] == [[0, 4], [4, 8]] * 2
    assert stored.extra("grid_oracle").tolist() == [1] * 4
    assert not any("camera" in name for name in stored.columns)


@pytest.mark.parametrize("training", ["online", "offline"])
def test_the_network_trains_on_its_schedule_and_other_runs_can_use_it(tmp_path, training):
    first = bare.train(tmp_path / "a", f"{HALLWAY} {EC} reward.training={training} total_timesteps=840").path
    assert list(metrics(first, "curiosity/loss")) == {"online": [240, 480, 720], "offline": [240]}[training]
    assert [bool(paid) for paid in metrics(first, "rollout/training_return").values()] == [False, True, True]
    again = f"{HALLWAY} {EC} reward.training={training} reward.path={first} total_timesteps=240"
    second = bare.train(tmp_path / "b", again).path
    assert all(metrics(second, "rollout/training_return").values())
    is_same = same_weights(load_reachability(first).state_dict(), load_reachability(second).state_dict())
    assert is_same == (training == "offline")


def test_the_warm_up_is_not_learned_from(tmp_path):
    with bare.assembled(tmp_path, f"{HALLWAY} {EC}") as algo:
        start, has_learned = {key: value.clone() for key, value in algo.agent.state_dict().items()}, []
        for total in (120, 240, 360):
            algo.run(total, lambda: None)
            has_learned.append(not same_weights(start, algo.agent.state_dict()))
    assert has_learned == [False, False, True]


def test_weight_0_is_the_plain_run_and_each_part_is_logged(tmp_path):
    base = "env.id=toy_envs:Spaces-v0 env.kwargs.obs=dict algo=ppo algo.n_steps=16 n_envs=4 total_timesteps=192"
    mix = f"{base} reward=mix reward.episodic_curiosity={{warmup_steps:64,epochs:1}} reward.weights.env=1"
    plain = bare.train(tmp_path / "plain", base).path
    zero, mixed = (bare.train(tmp_path / w, f"{mix} reward.weights.episodic_curiosity={w}").path for w in "01")
    assert same_weights(weights(plain), weights(zero)) and not same_weights(weights(plain), weights(mixed))
    total, env, bonus = (
        metrics(mixed, f"rollout/{name}")[192]
        for name in ("training_return", "return_of_env", "return_of_episodic_curiosity")
    )
    assert bonus > 0 and total == pytest.approx(env + bonus)


@pytest.mark.parametrize("obs", ["discrete", "multi_discrete", "grey", "stack", "nested"])
def test_any_observations_serve(tmp_path, obs):
    more = "reward.warmup_steps=64 reward.comparator=mlp algo.n_steps=16 n_envs=4 total_timesteps=128"
    folder = bare.train(tmp_path, f"env.id=toy_envs:Spaces-v0 env.kwargs.obs={obs} algo=ppo {EC} {more}").path
    assert metrics(folder, "rollout/training_return")[128] > 0


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, capsys):
    part = "{warmup_steps:40,buffer_steps:48,epochs:1,memory_size:4,replacement:random}"
    weighted = "reward.weights={episodic_curiosity:1,grid_oracle:1}"
    learner = f"{NAVIGATION.replace('experiment', 'env')} algo=td3 algo.n_steps=3 checkpoint.every=20"
    overrides, cut = f"{learner} reward=mix {weighted} reward.episodic_curiosity={part}", tmp_path / "cut"
    whole = bare.train(tmp_path / "whole", overrides).path
    for env_steps, carry_on in (24, lambda: bare.train(cut, overrides)), (104, lambda: resume(cut)):
        with monkeypatch.context() as patch, pytest.raises(MemoryError):
            crash_at(patch, env_steps)
            carry_on()
    assert same_weights(weights(resume(cut).path), weights(whole))
    assert re.findall(r"Resuming from step (\d+)", capsys.readouterr().out) == ["20", "100"], (
        "in the warm-up, and after"
    )


def test_videos_plot_the_bonus_and_watching_changes_nothing(tmp_path):
    base = f"{HALLWAY} {EC} total_timesteps=480"
    watching = "video.n_episodes=2 video.every=360 video.max_steps=9 eval.every=120 eval.validation_seed=1"
    watched = bare.train(tmp_path / "runs" / "a", f"{base} {watching}").path
    assert same_weights(weights(watched), weights(bare.train(tmp_path / "b", base).path))
    with av.open(watched / "videos" / "after.mp4") as video:
        last = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)][-1].astype(int)
    assert last.shape == (320, 480, 3)
    assert (last[240:, :, 2] - last[240:, :, 0] > 80).any(), "a blue line"
    assert main(["report", str(watched.parent), "--out", str(tmp_path / "report")]) == 0
    assert list((tmp_path / "report").rglob("*visits.svg"))


def test_the_best_checkpoint_is_chosen_on_validation_episodes(tmp_path):
    overrides = "env.id=Pendulum-v1 algo=ppo algo.n_steps=8 total_timesteps=128 env.max_episode_steps=5 eval.every=64"
    result = bare.train(tmp_path / "a", f"{overrides} eval.validation_seed=1")
    validation, test = (metrics(result.path, f"{split}/true_return") for split in ("validation", "eval"))
    assert result.best["value"] == pytest.approx(max(validation.values()))
    assert validation.keys() == test.keys() and not set(validation.values()) & set(test.values())
    with pytest.raises(rlfb.RlfbError, match="both 0"):
        bare.train(tmp_path / "b", f"{overrides} eval.validation_seed=0")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.id=CartPole-v1 reward=grid_oracle", "gives its position"),
        ("env.id=CartPole-v1 env.cell_size=1", r'info\["position"\]'),
        (f"env.id=CartPole-v1 {EC} reward.source=camera", "a camera"),
        (f"env.id=CartPole-v1 {EC} reward.path={SAMPLE}", "that network reads"),
        (f"{HALLWAY} {EC} reward.path=nowhere", "does not exist"),
        (f"{HALLWAY} {EC} reward.gap=2", "both near and far"),
        (f"{HALLWAY} {EC} reward.buffer_steps=100000000000", "GiB of frames"),
        (f"{HALLWAY} {EC} reward.pairs=disjoint env.max_episode_steps=20", "longest episode in its buffer has 20"),
        (f"{HALLWAY} {EC} total_timesteps=120", "never became ready"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, overrides, message):
    with pytest.raises(rlfb.RlfbError, match=message):
        bare.train(tmp_path, overrides)


def test_the_released_network_file_gives_its_answers_and_broken_ones_are_refused(tmp_path):
    network = load_reachability(SAMPLE)
    embeddings = network.embed({"obs": np.float32([[0], [1], [12]])})
    assert (network.compare(embeddings[0], embeddings[1:]) > 0).tolist() == [True, False]
    path = Path(shutil.copy(SAMPLE, tmp_path / FILE_NAME))
    tree = load_tree(path, KIND, 1)
    huge = tree | {"spec": tree["spec"] | {"embedding_size": 10**10}}
    for version, content, message in [(2, tree, "version 2"), (1, huge, "damaged"), (1, {}, "damaged")]:
        save_tree(path, KIND, version, content)
        with pytest.raises(rlfb.RlfbError, match=message):
            load_reachability(tmp_path)
