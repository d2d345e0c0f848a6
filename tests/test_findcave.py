import gymnasium
import numpy as np
import pytest
import torch
from game import tiny_vpt
from gymnasium.utils.env_checker import check_env
from helpers import FEW_LABELS, FINDCAVE, assembled, history_of, metrics, train, weights
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb import registry
from rlfb.data.history import SCORE
from rlfb.data.labels import LabelStore
from rlfb.envs.minecraft.voxel import physics, terrain
from rlfb.envs.minecraft.voxel.player import ScriptedPlayer
from rlfb.policies.policy import Policy
from rlfb.policies.vpt.actions import agent_space, from_minerl

TASK = registry.build("env", {"name": "minerl_findcave"})
ONE = np.array([0])


def press(envs, n_steps=1, camera=(0, 0), **keys):
    for _ in range(n_steps):
        step = envs.step(ONE, from_minerl({"camera": np.array([camera]), **keys}))
    return step


@pytest.fixture
def plain():
    """One player on a level floor, facing along x."""
    envs = TASK.make(1)
    envs.reset(ONE, ONE)
    envs.world[0][0, :, :, :6], envs.world[0][0, :, :, 6:], envs.world[2][:] = terrain.GRASS, terrain.AIR, 0
    envs.poses[0] = [10.5, 10.5, 6, 0, 0, 0, 1]
    return envs


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_the_gymnasium_view_passes_the_checker_and_speaks_minerl():
    env = gymnasium.make("rlfb/VoxelFindCave-v0", render_mode="rgb_array", resolution=32)
    check_env(env.unwrapped)
    obs, _ = env.reset(seed=3)
    assert (len(env.action_space), list(obs), obs["pov"].shape, env.render().shape) == (
        24,
        ["pov"],
        (32, 32, 3),
        (256, 256, 3),
    )
    after, _, terminated, truncated, _ = env.step({"ESC": 1, "forward": 1})
    assert (terminated, truncated) == (True, False)
    np.testing.assert_array_equal(after["pov"], obs["pov"])


def test_walking_and_looking(plain):
    press(plain, 5, forward=1)
    assert plain.poses[0, :3] == pytest.approx([10.5 + 4.32, 10.5, 6])  # Minecraft's 4.3 blocks a second
    press(plain, right=1)
    assert plain.poses[0, physics.Y] > 11
    press(plain, camera=(10, 10))
    assert plain.poses[0, [physics.PITCH, physics.YAW]].tolist() == [40, 40]


@pytest.mark.parametrize(("height", "jump", "passes"), [(1, 0, False), (1, 1, True), (2, 1, False)])
def test_a_jump_clears_one_block_and_gravity_brings_the_player_down(plain, height, jump, passes):
    plain.world[0][0, 12, :, 6 : 6 + height] = terrain.STONE
    press(plain, 10, forward=1, jump=jump)
    press(plain, 5)
    assert (plain.poses[0, physics.X] > 13, plain.poses[0, physics.Z]) == (passes, 6)


@given(st.integers(0, 2**32 - 1))
def test_every_world_has_caves_a_start_outside_and_no_way_into_the_rock(seed):
    envs, space = TASK.make(1), agent_space()
    envs.reset(ONE, np.array([seed]))
    blocks, _, depth = (array[0] for array in envs.world)
    assert (depth >= terrain.IN_CAVE + 4).sum() > 100 and {terrain.LOG, terrain.COAL} <= set(np.unique(blocks))
    assert envs.depth(ONE) == 0
    space.seed(seed)
    for _ in range(30):
        step = envs.step(ONE, space.sample()[None] * [1, 1, 0])
        assert not physics._collides(blocks, *envs.poses[0, :3])
        assert 0 <= step.reward[0] <= 1


def test_a_world_depends_on_its_seed_alone():
    pictures = TASK.make(3).reset(np.arange(3), np.array([5, 6, 5]))["pov"]
    assert (pictures[0] == pictures[2]).all() and (pictures[0] != pictures[1]).any()


def test_a_scripted_finder_mostly_succeeds_and_caves_are_darker_than_the_open():
    rows = np.arange(40)
    envs = TASK.make(40)
    obs = start = envs.reset(rows, rows)
    finder = ScriptedPlayer(envs, np.random.default_rng(0), shares=(1, 0, 0, 0, 0))
    for t in range(200):
        obs, reward, _, truncated = envs.step(rows, finder(obs, np.full(40, t == 0)) * [1, 1, 0])
    inside = envs.inside(rows)
    assert truncated.all() and inside.mean() > 0.7
    assert (reward[inside] == 1).all() and (reward[~inside] <= 0.5).all()
    assert 25 < obs["pov"][inside].mean() < 0.7 * start["pov"].mean()


def test_each_frame_passes_the_trunk_once_and_every_ratio_starts_at_one(tmp_path):
    with assembled(tmp_path, f"{FINDCAVE} {tiny_vpt(tmp_path)} algo.n_steps=20") as algo:
        frames = []
        algo.agent.net.img_process.register_forward_hook(lambda module, inputs, output: frames.append(len(output)))
        train_really, ratios = algo.train, []

        def check_then_train():
            distribution, _ = algo.agent(algo.rollout.inputs)
            ratios.append((distribution.log_prob(algo.rollout.actions) - algo.rollout.log_probs).exp())
            train_really()

        algo.train = check_then_train
        algo.run(160, lambda: None)
    assert sum(frames) == 160 + 4 * (40 // 12)  # and each last frame at a time limit
    torch.testing.assert_close(torch.cat(ratios), torch.ones(160))


def test_each_env_has_its_own_memory_in_training_and_in_predict(tmp_path):
    with assembled(tmp_path, f"{FINDCAVE} algo.n_steps=20") as algo:
        algo.run(80, lambda: None)
    history, network = algo.feed.history, rlfb.load_vpt("voxel", "voxel").requires_grad_(False)
    steps = history.at(np.arange(20), np.full(20, 2))
    _, alone, _ = network.net.trunk(torch.from_numpy(steps.obs["pov"])[None], torch.from_numpy(steps.first)[None], None)
    assert steps.first.sum() == 2
    torch.testing.assert_close(algo.rollout.inputs[2::4], alone[0], atol=1e-3, rtol=0)

    policy, state = Policy(algo.agent, False), None
    for t in range(15):
        _, state = policy.predict({"pov": steps.obs["pov"][t]}, state, steps.first[t])
    assert state.valid.sum() == 3


def test_only_the_chosen_layers_train_and_the_penalty_holds_the_policy_near_its_start(tmp_path):
    divergence, job = {}, f"{FINDCAVE} {tiny_vpt(tmp_path)} total_timesteps=320"
    for kl_coef in (0, 30):
        run = tmp_path / str(kl_coef)
        train(run, f"{job} algo.trainable=[net.lastlayer,pi_head] algo.kl_coef={kl_coef}")
        divergence[kl_coef] = list(metrics(run, "train/kl_to_start").values())[-1]
    before, after = weights(run, "initial"), weights(run)
    moved = {".".join(key.split(".")[:2]) for key in before if not torch.equal(before[key], after[key])}
    assert moved == {"net.lastlayer", "pi_head.camera", "pi_head.buttons", "value_head.normalizer"}
    assert divergence[30] < divergence[0] / 5


def test_ending_the_episode_is_worth_staying_there_for_ever(tmp_path):
    with assembled(tmp_path, f"{FINDCAVE} {tiny_vpt(tmp_path)} algo.gamma=0.9 n_envs=64") as algo:
        with torch.no_grad():
            algo.agent.esc_head.linear_layer.bias[:] = torch.tensor([0, 100])
        algo.run(1, lambda: None)
    steps = algo.feed.history.at(*algo.feed.history.index(0))
    assert steps.terminated.all() and steps.env_reward.any()
    np.testing.assert_allclose(steps.columns[SCORE], 10 * steps.env_reward, rtol=1e-5)


def test_the_main_job_in_miniature(tmp_path, capsys):
    labels = f"reward=preference {FEW_LABELS} reward.min_updates=4"
    result = train(tmp_path, f"{FINDCAVE} {labels} total_timesteps=96 algo.keys=null")
    assert capsys.readouterr().out.startswith("This is not Minecraft")
    assert (result.env_backend, result.teacher, result.labels["asked"]) == ("voxel", "oracle (simulated)", 12)

    # The reward model's file holds the encoder too, so it scores bare frames as the run scored their features.
    clip, model = LabelStore(tmp_path / "labels.sqlite").query(0).first.steps, rlfb.load_reward_model(tmp_path)
    np.testing.assert_allclose(model(clip.obs, clip.action), model.model.score(clip.columns), atol=1e-2)
    exported = rlfb.load_vpt(tmp_path / "policy.model", tmp_path / "policy.weights").state_dict()
    assert all(torch.equal(value, weights(tmp_path)[key]) for key, value in exported.items() if "head" in key)


def test_the_original_settings_run_to_the_end(tmp_path):
    original = "env=minerl_findcave reward=preference hyperparams=original"
    result = train(tmp_path, f"{original} {tiny_vpt(tmp_path)} algo.n_epochs=1")
    assert (result.env_steps, result.labels["answered"]) == (512, 10)
    assert type(rlfb.load_reward_model(tmp_path).model.net.members[0]).__name__ == "CnnRewardNet"


def test_cloning_the_scripted_player_lowers_both_losses(tmp_path):
    sizes = "n_envs=8 algo.n_steps=8 algo.batch_size=4 algo.sequence_length=4 algo.gradient_steps=6 total_timesteps=512"
    train(tmp_path, f"experiment=findcave_start_policy env.max_episode_steps=20 {sizes}")
    for name in ("action_loss", "target_loss"):
        first, *_, last = metrics(tmp_path, f"train/{name}").values()
        assert last < 0.8 * first
    output, _ = rlfb.load_vpt(tmp_path / "policy.model", tmp_path / "policy.weights")(
        torch.zeros(1, 1, 64, 64, 3, dtype=torch.uint8), torch.ones(1, 1, dtype=torch.bool)
    )
    assert (output.buttons_logp > -100).sum() == 3 * 3 * 2 * 2 * 2  # only the keys that it was allowed


def test_training_returns_count_a_state_that_holds_as_evaluation_does(tmp_path):
    """Or learning to press ESC in a cave would look like a fall in true return."""
    with assembled(tmp_path, f"{FINDCAVE} reward=env") as algo:
        ends = np.array([[False] * 4, [True, False, False, False]])
        algo.feed.history = history_of(ends, np.zeros_like(ends))  # step t pays t
        algo.feed.catch_up()
        logged = algo.feed.pop_metrics()
    assert (logged["rollout/episode_length"], logged["rollout/true_return"]) == (2, 1 + 10)
