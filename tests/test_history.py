import numpy as np
import pytest
from helpers import history_of
from hypothesis import given
from hypothesis import strategies as st

from rlfb.data.clips import Clip, Span, episodes, step_weights
from rlfb.data.history import History
from rlfb.rewards.preference.fragmenters import EndFragmenter, RandomFragmenter


@st.composite
def histories(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    flags = rng.random((2, draw(st.integers(1, 40)), draw(st.integers(1, 3)))) < draw(st.sampled_from([0, 0.1, 0.6]))
    return history_of(*flags, capacity=draw(st.integers(1, 50)))


def assert_intact(history):
    times, envs = history.index(0)
    batch = history.at(times, envs)
    np.testing.assert_array_equal(batch.obs, np.column_stack([envs, times]))
    np.testing.assert_array_equal(batch.next_obs[:, 1], np.where(batch.done, -1 - times, times + 1))


@given(histories())
def test_next_obs_is_the_episodes_own_last_one_also_after_the_ring_wraps(history):
    assert history.stop - history.start == min(history.capacity, history.stop)
    assert_intact(history)


@given(histories(), st.integers(1, 60))
def test_a_saved_history_loads_into_any_capacity(history, capacity):
    loaded = History(history.n_envs, capacity)
    loaded.load_state_dict(history.state_dict())
    assert (loaded.start, loaded.stop) == (max(history.start, history.stop - capacity), history.stop)
    assert_intact(loaded)


def test_observations_are_stored_once_and_old_episode_ends_are_dropped():
    history = history_of(np.ones((100, 2), bool), np.zeros((100, 2), bool), capacity=3)
    state = history.state_dict()
    assert "next_obs" not in state["columns"]
    assert len(state["ends"]) == 3 * 2


@given(histories(), st.integers(1, 12), st.sampled_from([RandomFragmenter(), EndFragmenter()]))
def test_no_clip_crosses_a_reset(history, length, fragmenter):
    pairs = fragmenter(episodes(history, 0), 5, length, np.random.default_rng(0))
    assert len(pairs) == 5
    for span in (span for pair in pairs for span in pair):
        steps = Clip.copy_of(history, span, step_weights(span, length, False)).steps
        assert 1 <= len(steps) <= length
        assert not steps.done[:-1].any()
        assert (span.terminated, span.finished) == (steps.terminated[-1], steps.done[-1])
        np.testing.assert_array_equal(steps.obs[:, 1], np.arange(span.start, span.stop))
        assert steps.next_obs[-1, 1] == (-span.stop if span.finished else span.stop)


def test_random_clips_are_short_only_where_an_episode_terminated():
    timed_out, failed = Span(0, 0, 20, False, True), Span(1, 0, 20, True, True)
    clips = [c for pair in RandomFragmenter()([timed_out, failed], 200, 8, np.random.default_rng(0)) for c in pair]
    assert {clip.length for clip in clips if clip.env == 0} == {8}
    assert {clip.length for clip in clips if clip.env == 1} == set(range(1, 9))


def test_end_clips_come_from_two_different_finished_episodes():
    spans = [Span(0, 0, 20, False, True), Span(0, 20, 23, True, True), Span(0, 23, 50, False, False)]
    for pair in EndFragmenter()(spans, 20, 5, np.random.default_rng(0)):
        assert sorted((clip.start, clip.stop) for clip in pair) == [(15, 20), (20, 23)]


@pytest.mark.parametrize(
    ("terminated", "holds", "expected"),
    [(True, False, [1, 1, 0, 0]), (True, True, [1, 3, 0, 0]), (False, True, [1, 1, 0, 0])],
)
def test_padding_is_masked_unless_the_last_state_holds(terminated, holds, expected):
    assert step_weights(Span(0, 5, 7, terminated, True), 4, holds).tolist() == expected
