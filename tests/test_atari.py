from contextlib import closing

import numpy as np
import pytest

from rlfb import registry
from rlfb.protocols import FIRST_TRAINING_SEED

ROW, IDLE = np.arange(1), np.zeros(1, int)


def breakout(**values):
    values = {"name": "atari", "id": "BreakoutNoFrameskip-v4", "max_episode_steps": 150, **values}
    return closing(registry.build("env", values).make(1))


def idle(envs, seed):
    """The lives at the start and the end of an episode without a move, and whether it terminated."""
    envs.reset(ROW, np.array([seed]))
    lives = envs.envs[0].unwrapped.ale.lives
    before, step = lives(), envs.step(ROW, IDLE)
    while not (step.terminated[0] or step.truncated[0]):
        step = envs.step(ROW, IDLE)
    return before, lives(), step.terminated[0]


@pytest.mark.parametrize(("press_fire", "game"), [(False, (5, 5, False)), (True, (5, 0, True))])
def test_fire_serves_each_ball(press_fire, game):
    with breakout(press_fire=press_fire) as envs:
        assert idle(envs, FIRST_TRAINING_SEED) == game


def test_training_plays_lives_of_one_game_and_evaluation_plays_whole_games():
    with breakout(press_fire=True, episode_per_life=True) as envs:
        lives = [idle(envs, FIRST_TRAINING_SEED + i) for i in range(6)]
        assert lives == [(n, n - 1, True) for n in (5, 4, 3, 2, 1, 5)]
        assert idle(envs, 0) == (5, 0, True)


def test_the_tv_moves_through_the_stack():
    with breakout(noisy_tv="noise") as envs:
        before, after = envs.reset(ROW, ROW)[0, :, 42:, 42:], envs.step(ROW, IDLE).obs[0, :, 42:, 42:]
    assert (after[:3] == before[1:]).all() and (after[3] != after[2]).mean() > 0.9
