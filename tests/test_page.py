"""The labelling page in Chromium."""

import json
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest
from helpers import QUICK, train, wait_until
from people import better_side, chromium, has_evaluated, serving
from playwright.sync_api import expect

from rlfb.cli import main
from rlfb.data.labels import LabelStore

PENDULUM = f"train {QUICK} env.id=Pendulum-v1 reward=preference reward.teacher=human"
KEYS = {"left": "ArrowLeft", "right": "ArrowRight", "equal": "ArrowUp"}
TIMES = "[...document.querySelectorAll('.clip video')].map(video => video.currentTime)"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "run"
    more = ["reward.n_queries=8", "reward.n_rounds=1", "reward.teacher_kwargs.instruction='<b>Up</b> is good'"]
    with serving([*PENDULUM.split(), *more, f"hydra.run.dir={folder}"], folder.with_suffix(".log")) as (
        process,
        _,
    ):
        wait_until(lambda: has_evaluated(folder))
        process.send_signal(signal.SIGINT)
        process.wait(60)
    return folder


@pytest.fixture
def served(stopped, tmp_path):
    run = shutil.copytree(stopped, tmp_path / "run")
    with (
        serving(["label", run], tmp_path / "log") as (process, client),
        closing(LabelStore(run / "labels.sqlite")) as store,
    ):
        yield process, client, store


def shows(page, number):
    expect(page.locator(f"#pair[data-pair='{number}']")).to_be_visible()


def test_clips_play_in_step_loop_pause_and_scrub(page, served):
    page.goto(served[1].link)
    expect(page.locator("h1")).to_have_text("<b>Up</b> is good")
    shows(page, 0)
    wait_until(lambda: min(page.evaluate(TIMES)) > 0.6)
    wait_until(lambda: max(page.evaluate(TIMES)) < 0.4)
    assert page.evaluate("document.querySelector('.clip video').getVideoPlaybackQuality().totalVideoFrames") > 20
    page.keyboard.press("Space")
    expect(page.locator("#pause")).to_have_text("Play")
    page.locator("#scrub").fill("12")
    page.locator("#scrub").blur()
    page.keyboard.press(".")
    assert page.evaluate(TIMES) == pytest.approx([13.5 / 30] * 2, abs=1e-3)
    page.keyboard.press("+")
    assert page.evaluate("document.querySelector('#right video').playbackRate") == 2


def test_keys_label_and_undo_and_a_reload_loses_nothing(page, served):
    _, client, store = served
    page.goto(client.link)
    for number, key in enumerate(["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"]):
        shows(page, number)
        page.keyboard.press(key)
    shows(page, 4)
    left, right, equal, unknown = store.answers()
    assert (left.choice == "first", right.choice == "second") == (left.first_on_left, right.first_on_left)
    assert (equal.choice, unknown.choice) == ("tie", "skip") and left.seconds > 0

    page.reload()
    shows(page, 4)
    for number in (3, 2):
        expect(page.locator("#undo")).to_be_enabled()
        page.keyboard.press("z")
        shows(page, number)
    expect(page.locator("#count")).to_have_text("2 of 8")
    page.locator("#note").fill("wobbly")
    page.keyboard.press("ArrowLeft")  # in the note, it moves the caret
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    shows(page, 3)
    assert [(answer.choice, answer.note) for answer in store.answers()[2:]] == [("skip", "wobbly")]


def test_an_answer_that_was_not_saved_is_not_taken_for_saved(page, served):
    process, client, _ = served
    page.goto(client.link)
    shows(page, 0)
    process.kill()
    process.wait()
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#problem")).to_contain_text("Your answer was not saved")
    shows(page, 0)


def test_it_fits_a_phone_and_takes_touch(browser, served):
    with browser.new_context(viewport={"width": 375, "height": 667}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(served[1].link)
        shows(page, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        expect(page.get_by_text("Can't tell")).to_be_in_viewport()
        page.get_by_text("Equal").tap()
        shows(page, 1)
    assert served[2].choices() == {0: "tie"}


def test_a_participant_goes_through_a_study_by_keyboard(page, tmp_path):
    runs = [str(train(tmp_path / s, f"env.id=toy_envs:Cue-v0 total_timesteps=8 seed={s}").path) for s in "01"]
    options = f"--out {tmp_path}/study --pairs 1 --practice 1 --conditions A=default,B=default"
    assert main(["study", *runs, *options.split()]) == 0
    with serving(["label", tmp_path / "study"], tmp_path / "log") as (_, client):
        page.goto(client.link)
        expect(page.locator("#name")).to_be_focused()
        page.keyboard.type("p 1\n")
        for part in (1, 2):
            expect(page.locator("#message")).to_contain_text(f"Part {part} of 2")
            expect(page.locator("#go")).to_be_focused()
            page.keyboard.press("Enter")
            for number in (0, 1):
                shows(page, number)
                assert page.locator("#badge").is_visible() == (number == 0)
                page.keyboard.press("ArrowLeft")
        expect(page.locator("#message")).to_contain_text("Thank you")
    with closing(LabelStore(tmp_path / "study" / "labels.sqlite")) as store:
        assert [answer.key for answer in store.answers()] == [(n, "p 1", c) for c in "AB" for n in (0, 1)]


def test_a_ranking_knows_its_guest_again_on_another_port(page, tmp_path):
    ranking = shutil.copytree(Path(__file__).with_name("samples") / "v1_ranking", tmp_path / "ranking")
    with (
        serving(["label", ranking], tmp_path / "a") as (_, first),
        serving(["label", ranking], tmp_path / "b") as (_, second),
    ):
        names = []
        for client in (first, second):
            with page.expect_request("**/api/queue") as asked:
                page.goto(client.link)
            names.append(asked.value.post_data_json["participant"])
    assert names[0] == names[1] and names[0].startswith("guest-")


def test_a_scripted_browser_teaches_pendulum_and_takes_a_second_look(page, tmp_path):
    folder, n_queries = tmp_path / "run", 100
    more = f"reward.n_queries={n_queries} reward.n_rounds=4 reward.initial_fraction=0.4 reward.last_round_at=0.4"
    more += " reward.teacher_kwargs.wait=each reward.fragment_length=10 total_timesteps=20000 eval.n_episodes=20"
    with serving(f"{PENDULUM} {more} hydra.run.dir={folder}".split(), tmp_path / "log") as (process, client):
        page.goto(f"{client.link}?participant=script")
        for number in range(n_queries):
            shows(page, number)
            side = better_side(folder, client.get(f"/api/pairs/{number}?participant=script").json())
            page.keyboard.press(KEYS[side])
        assert process.wait(280) == 0
    result = json.loads((folder / "result.json").read_text())
    assert result["initial"]["true_return"] < -1000 and result["final"]["true_return"] > -500

    with closing(LabelStore(folder / "labels.sqlite")) as store:
        summary, video = store.review()
        store.set_review(summary | {"doubts": [{"pair": 7, "chance": 0.1}]}, video)
        with serving(["label", folder], tmp_path / "log") as (_, client):
            page.goto(f"{client.link}?participant=script")
            page.get_by_text("What the labels did").click()
            expect(page.locator("#agreement")).to_contain_text("of 60 labels")
            wait_until(lambda: page.evaluate("document.getElementById('episode').currentTime") > 0)
            assert len(page.locator("#curve").get_attribute("points").split()) == 200
            page.get_by_text("Pair 7").click()
            shows(page, 7)
            page.keyboard.press("ArrowUp")
            expect(page.locator("#review")).to_be_visible()
        assert (store.choices()[7], len(store.answers())) == ("tie", n_queries)
