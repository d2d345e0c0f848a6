import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from rlfb.envs.noisy_tv import NoisyTV, TVSettings, picture
from rlfb.envs.wrappers import Shrunk
from rlfb.errors import ConfigError

KINDS = ["image", "noise", "image_action", "noise_action"]


class White(gymnasium.Env):
    """Gives the same white arrays at every step."""

    render_mode = "rgb_array"

    def __init__(self, shape=(12, 16, 3), actions=None):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.action_space = actions or spaces.Discrete(3)
        self.obs, self.view = np.full(shape, 255, np.uint8), np.full((24, 32, 3), 255, np.uint8)

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, action):
        return self.obs, float(np.sum(action)), False, False, {"seen": action}

    def render(self):
        return self.view


def watch(env, actions, seed=0):
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])


@pytest.mark.parametrize(
    ("shape", "corner"),
    [
        ((13, 16), np.s_[6:, 8:]),
        ((13, 16, 1), np.s_[6:, 8:]),
        ((13, 16, 3), np.s_[6:, 8:]),
        ((13, 16, 4), np.s_[6:, 8:]),
        ((3, 13, 16), np.s_[:, 6:, 8:]),
        ((4, 13, 16), np.s_[:, 6:, 8:]),
        ((2, 13, 16, 3), np.s_[:, 6:, 8:]),
    ],
)
def test_the_tv_covers_the_lower_right_quarter_in_any_layout(shape, corner):
    env, expected = White(shape), np.zeros(shape, bool)
    expected[corner] = True
    assert ((watch(NoisyTV(env, "noise"), [0, 1]) != 255) == expected).all()
    assert (watch(NoisyTV(env, "image"), [0, 1])[:, ~expected] == 255).all()
    assert (env.obs == 255).all()


def test_channels_first_shows_the_same_colours():
    first, last = (watch(NoisyTV(White(shape), "image"), [0] * 3) for shape in [(3, 12, 16), (12, 16, 3)])
    assert (np.moveaxis(first, 1, 3) == last).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "n_frames"), [((12, 16), 3), ((12, 16), 4), ((12, 16, 3), 2)])
def test_a_stack_shows_what_was_on_at_each_time(kind, shape, n_frames):
    inside = FrameStackObservation(NoisyTV(White(shape), kind), n_frames)
    outside = NoisyTV(FrameStackObservation(White(shape), n_frames), kind)
    assert (watch(inside, [2, 0, 2, 2, 1]) == watch(outside, [2, 0, 2, 2, 1])).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_alone_decides_the_programme(kind):
    env = NoisyTV(White(), kind)
    first, other, again = (watch(env, [2] * 5, seed) for seed in (1, 2, 1))
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("kind", KINDS[2:])
@pytest.mark.parametrize(("switch", "changes"), [(None, [0, 0, 1, 0, 1]), (0, [1, 0, 0, 1, 0])])
def test_a_switched_tv_starts_black_and_changes_only_on_its_action(kind, switch, changes):
    env = NoisyTV(White(), kind, 10**6, switch)
    seen = watch(env, [0, 1, 2, 0, 2])
    assert not seen[0, 6:, 8:].any()
    assert (seen[1:] != seen[:-1]).any(axis=(1, 2, 3)).tolist() == changes
    assert env.step(2)[1:] == (2.0, False, False, {"seen": 2})


def test_there_are_as_many_pictures_as_asked_for_and_they_differ_clearly():
    assert len(np.unique(watch(NoisyTV(White(), "image", 5), [0] * 100), axis=0)) == 5
    pictures = np.array([picture(number, 15, 20) for number in range(30)], float)
    distances = np.abs(pictures[:, None] - pictures).mean(axis=(2, 3, 4))
    assert distances[np.triu_indices(30, 1)].min() > 25


@pytest.mark.parametrize("shape", [(12, 16, 3), (12, 16, 1)])
def test_videos_show_what_the_agent_sees(shape):
    env = NoisyTV(White(shape), "noise")
    obs = watch(env, [0])[-1]
    assert (env.render()[::2, ::2] == obs).all() and (env.unwrapped.view == 255).all()


def test_a_camera_beneath_the_tv_sees_it_too():
    env = NoisyTV(Shrunk(White(), (6, 8)), "noise")
    obs = watch(env, [0])[-1]
    assert (env.get_wrapper_attr("camera")()[::2, ::2] == obs).all() and (env.unwrapped.obs == 255).all()


def test_each_image_of_a_dict_gets_the_tv_and_the_rest_is_left():
    env = White()
    env.observation_space = spaces.Dict(eye=env.observation_space, speed=spaces.Box(0, 1, (6, 6)))
    env.obs = {"eye": env.obs, "speed": np.ones((6, 6), np.float32)}
    obs = NoisyTV(env, "noise").reset(seed=0)[0]
    assert (obs["eye"][6:, 8:] < 255).all() and (obs["speed"] == 1).all() and (env.obs["eye"] == 255).all()


def test_no_tv_leaves_the_env_as_it_is():
    env = White((4,))
    assert TVSettings().with_tv(env) is env


@pytest.mark.parametrize(
    ("env", "values", "message"),
    [
        (White((4,)), {"noisy_tv": "noise"}, "needs uint8 images"),
        (White(actions=spaces.Box(-1, 1)), {"noisy_tv": "image_action"}, "Use env.noisy_tv=image."),
        (White(), {"noisy_tv": "image_action", "tv_action": 3}, "env.tv_action=3 .* 0 to 2"),
    ],
)
def test_a_tv_that_does_not_fit_is_refused(env, values, message):
    with pytest.raises(ConfigError, match=message):
        TVSettings(**values).with_tv(env)
