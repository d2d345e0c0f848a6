"""A person teaches a run, through the API."""

import base64
import io
import itertools
import json
import shutil
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import httpx
import numpy as np
import pytest
from helpers import FINDCAVE, QUICK, metrics, resume, train, wait_until
from hypothesis import given
from hypothesis import strategies as st
from people import answer, better_side, has_evaluated, put, queue, serving

import rlfb
from rlfb.data.clips import REPLAY_ACTIONS, REPLAY_SEED, Choice, Span
from rlfb.data.labels import LabelStore
from rlfb.data.replays import ActionLog
from rlfb.data.transitions import Transitions
from rlfb.labelling.desk import balanced_order, first_on_left

CUE = (
    "env.id=toy_envs:Cue-v0 algo=ppo reward=preference reward.teacher=human n_envs=4 algo.n_steps=16 algo.n_epochs=1 "
    "total_timesteps=640 reward.n_queries=24 reward.n_rounds=3 reward.initial_fraction=0.5 reward.fragment_length=4 "
    "reward.last_round_at=0.7 reward.schedule=constant"
)


def training(folder, more=""):
    return serving(["train", *f"{QUICK} {CUE} {more} hydra.run.dir={folder}".split()], folder.with_suffix(".log"))


def labelling(folder, *more):
    return serving(["label", folder, *more], folder.with_suffix(".log"))


def stored(folder):
    with closing(LabelStore(folder / "labels.sqlite")) as store:
        return store.answers()


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """Interrupted while it waited for its first 12 labels."""
    folder = tmp_path_factory.mktemp("stopped") / "run"
    with training(folder) as (process, client):
        assert wait_until(lambda: has_evaluated(folder)) and queue(client)["training"] == "waiting"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    return folder


@pytest.fixture
def run(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "run")


def test_training_waits_for_the_first_round_goes_on_and_uses_late_answers_and_the_last_round(tmp_path):
    folder = tmp_path / "run"
    with training(folder) as (process, client):
        answer(client, folder, 11)
        wait_until(lambda: queue(client)["waiting_for"] == 1)
        assert client.get("/api/review").json() is None and "Waiting for" in folder.with_suffix(".log").read_text()
        answer(client, folder, 1)
        wait_until(lambda: queue(client)["waiting_for"] == 12)  # it has passed the second round by
        review = client.get("/api/review").json()
        assert len(review["rewards"]) == 10 and client.get("/api/review/video").content[4:8] == b"ftyp"
        answer(client, folder, 12)
        assert process.wait(60) == 0
    result = result_in(folder)
    assert (result["teacher"], result["labels"]["answered"], result["initial"]["n_episodes"]) == ("human", 24, 4)
    assert metrics(folder, "labels/answered") == {192: 12, 448: 24}
    assert next(iter(metrics(folder, "eval/true_return"))) == 0
    with closing(LabelStore(folder / "labels.sqlite")) as store:
        for given_answer in store.answers():
            first, second = (clip.total(clip.steps.env_reward) for clip in store.query(given_answer.query)[1:])
            assert given_answer.choice == {1: "first", -1: "second", 0: "tie"}[np.sign(first - second)]
        assert {a.first_on_left for a in store.answers()} == {0, 1}


def test_it_can_wait_each_round_and_be_told_to_go_on(tmp_path):
    folder = tmp_path / "run"
    with training(folder, "reward.teacher_kwargs.wait=each") as (process, client):
        answer(client, folder, 12)
        for n_open in (6, 12):
            wait_until(lambda n=n_open: queue(client)["waiting_for"] == n)
            client.post("/api/train-on").raise_for_status()
        assert process.wait(60) == 0
    assert result_in(folder)["labels"] | {"tied": 0} == {"asked": 24, "answered": 12, "tied": 0, "skipped": 0}


def test_a_run_that_gets_no_labels_fails(tmp_path):
    with pytest.raises(rlfb.RlfbError, match="no usable label"):
        train(tmp_path, f"{CUE} reward.teacher_kwargs.patience=0.1")
    assert result_in(tmp_path)["status"] == "failed"


def test_putting_off_the_first_evaluation_does_not_change_it(stopped, tmp_path):
    usual = train(tmp_path, f"{CUE} reward.teacher=oracle")
    assert result_in(stopped)["initial"] == usual.initial


def test_a_stopped_runs_answers_are_picked_up_and_so_are_second_thoughts(run):
    with labelling(run) as (_, client):
        assert queue(client)["training"] == "stopped"
        answer(client, run, 12)
    assert resume(run, "reward.teacher_kwargs.wait=first").labels["answered"] == 12
    before = rlfb.load_reward_model(run)(np.float32([[1], [1]]), np.array([1, 0]))
    with labelling(run) as (_, client):
        for number in range(24):
            pair = client.get(f"/api/pairs/{number}?participant=ann").json()
            put(client, pair, better_side(run, pair, lambda clip: -clip.total(clip.steps.env_reward)))
    resume(run, "total_timesteps=704")
    assert len(stored(run)) == 24 and 704 in metrics(run, "reward/loss")
    assert not np.allclose(before, rlfb.load_reward_model(run)(np.float32([[1], [1]]), np.array([1, 0])))


def test_a_film_is_exactly_the_stored_steps_even_if_it_is_made_later(run):
    with closing(LabelStore(run / "labels.sqlite")) as store:
        store._write("DELETE FROM films WHERE query_id > ?", [(5,)])
        with labelling(run) as (_, client):
            for pair in queue(client, count=12)["pairs"]:
                clip = store.query(pair["id"])[1 + int(pair["left"]["trajectory"].split("/")[-2])]
                with av.open(io.BytesIO(client.get(pair["left"]["video"]).content)) as video:
                    frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
                assert [frame.mean() > 100 for frame in frames] == (clip.arrays["obs"][:, 0] > 0).tolist()
                assert min(frames[0].shape[:2]) >= 256
                assert client.get(pair["left"]["trajectory"]).json()["actions"] == clip.steps.action.tolist()
            assert pair["id"] == 11


def test_people_get_different_pairs_and_an_answer_counts_once_and_can_be_undone(run):
    with labelling(run) as (_, client):
        anns, bobs = ([pair["id"] for pair in queue(client, name)["pairs"]] for name in ("ann", "bob"))
        assert (anns, bobs) == ([0, 1, 2], [3, 4, 5])
        pair = queue(client)["pairs"][0]
        for seconds in (1.5, 9):
            put(client, pair, "left", seconds=seconds, note="=1+1 <b>")
        assert [(a.query, a.seconds, a.note) for a in stored(run)] == [(0, 1.5, "=1+1 <b>")]
        assert [pair["id"] for pair in queue(client)["pairs"]] == [1, 2, 6] and queue(client)["last"]["id"] == 0
        client.delete("/api/pairs/0/answer?participant=bob")
        assert len(stored(run)) == 1
        client.delete("/api/pairs/0/answer?participant=ann")
        assert not stored(run) and queue(client, "cat")["pairs"][0]["id"] != 0 == queue(client)["pairs"][0]["id"]


def test_no_acknowledged_answer_is_lost_to_a_kill(run):
    acknowledged = []
    with labelling(run) as (process, client):

        def label(name):
            with suppress(httpx.TransportError):
                for i in itertools.count():
                    put(client, {"id": i % 12, "condition": ""}, "equal", f"{name}{i // 12}")
                    acknowledged.append((i % 12, f"{name}{i // 12}", ""))

        with ThreadPoolExecutor() as people:
            people.map(label, "abcd")
            wait_until(lambda: len(acknowledged) > 60)
            process.kill()
    assert set(acknowledged) <= {a.key for a in stored(run)} and len(stored(run)) <= len(acknowledged) + 4


def test_the_server_refuses_what_is_foreign_large_or_wrong(run):
    body = {"participant": "ann", "choice": "left"}
    with labelling(run) as (_, client):
        assert client.link.startswith("http://127.0.0.1:") and "/api/queue" in client.get("/openapi.json").text
        refusals = [
            (403, client.get("/api/about", headers={"Host": "example.com"})),
            (403, client.put("/api/pairs/0/answer", json=body, headers={"Origin": "http://localhost:1"})),
            (413, client.put("/api/pairs/0/answer", json=body | {"note": "x" * 40_000})),
            (411, client.put("/api/pairs/0/answer", content=iter([b"{}"]))),
            (422, client.put("/api/pairs/0/answer", json=body | {"choice": "both"})),
            (422, client.put("/api/pairs/0/answer", json=body | {"condition": "VR"})),
            (422, client.put("/api/pairs/0/answer", json=body | {"participant": " "})),
            (404, client.put("/api/pairs/12/answer", json=body)),
            (404, client.get("/api/pairs/0/clips/0/video?view=../config.yaml")),
            (404, client.get("/%2e%2e/app.py")),
        ]
    assert [response.status_code for _, response in refusals] == [status for status, _ in refusals]
    assert not stored(run)


def test_another_address_needs_the_token(run, monkeypatch):
    """Without listening anywhere else: loopback is taken for another address."""
    from rlfb.labelling import address, server

    monkeypatch.setattr(address, "is_loopback", lambda host: False)
    place = address.Address("127.0.0.1", 0)
    arguments = run / "labels.sqlite", place.socket, place.token, False
    threading.Thread(target=server.serve, args=arguments, daemon=True).start()
    with httpx.Client(base_url=place.url.partition("?")[0], trust_env=False, timeout=60) as client:
        assert [client.get(path).status_code for path in ("/", "/api/about", "/?token=x")] == [401] * 3
        assert client.get("/api/about", headers={"Authorization": f"Bearer {place.token}"}).is_success
        assert client.get(place.url).is_success and client.get("/api/about").is_success
        assert client.get("/api/about", headers={"Host": "example.com"}).status_code == 403


def test_a_strangers_run_cannot_open_the_server_to_the_network(run):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("host: 127.0.0.1", "host: 192.0.2.1"))
    with pytest.raises(rlfb.RlfbError, match=r"reward\.teacher_kwargs\.host=192.0.2.1.*--trust"):
        resume(run)


def test_an_env_that_cannot_render_is_shown_by_its_image_or_refused_at_once(tmp_path):
    with pytest.raises(rlfb.ConfigError, match=r"cannot be shown.*rgb_array"):
        train(tmp_path / "a", f"{CUE} env.id=toy_envs:Spaces-v0")
    with pytest.raises(rlfb.RlfbError, match="no usable label"):
        train(tmp_path / "b", f"{CUE} env.id=toy_envs:Spaces-v0 env.kwargs.obs=dict reward.teacher_kwargs.patience=0.1")
    with closing(LabelStore(tmp_path / "b" / "labels.sqlite")) as store:
        assert len(store.open_queries(100)) == 24


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40), st.integers(1, 6))
def test_the_log_leads_up_to_any_step_in_its_window(resets, window):
    log, firsts = ActionLog(2, window), np.array([(True, True), *resets])
    for t, first in enumerate(firsts):
        log.add(Transitions({"first": first, "seed": np.full(2, t), "action": np.array([t, -t])}))
    for t in range(max(len(firsts) - window, 0), len(firsts)):
        began = np.flatnonzero(firsts[: t + 1, 1])[-1]
        lead_up = log.for_clip(Span(1, t, t + 1, False, False), len(firsts))
        assert (lead_up[REPLAY_SEED].tolist(), lead_up[REPLAY_ACTIONS].tolist()) == ([began], [*range(-began, -t, -1)])


def test_sides_fall_as_they_did_in_the_first_release():
    assert "".join("RL"[first_on_left("id", pair, "", "ann")] for pair in range(12)) == "RLRLRLLRLLLR"


@pytest.mark.parametrize("n", range(1, 8))
def test_orders_are_balanced_for_place_and_for_what_came_before(n):
    rows = [balanced_order(n, row) for row in range(n * (1 + n % 2))]
    places = Counter(pair for row in rows for pair in enumerate(row))
    neighbours = Counter(pair for row in rows for pair in itertools.pairwise(row))
    assert (len(places), len(neighbours)) == (n * n, n * (n - 1))
    assert {*places.values(), *neighbours.values()} == {1 + n % 2}


@pytest.fixture
def pref_collect(tmp_path):
    """A loopback server that fails every third request, and whose person prefers the brighter video."""

    def brightness(name):
        with av.open(tmp_path / "videos" / f"{name}.webm") as video:
            return sum(frame.to_ndarray(format="rgb24").mean() > 100 for frame in video.decode())

    class Handler(BaseHTTPRequestHandler):
        def reply(self, content):
            mock.n_requests += 1
            mock.login = self.headers["Authorization"]
            body = json.dumps(content).encode()
            self.send_response(200 if mock.n_requests % 3 else 503)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            assert self.path == "/preferences/queries/"
            self.reply([{"uuid": name, "label": label} for name, label in mock.labels.items()])

        def do_PUT(self):
            name = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["uuid"]
            assert self.path == f"/preferences/query/{name}"
            lead = np.sign(brightness(f"{name}-left") - brightness(f"{name}-right"))
            mock.labels.setdefault(name, str((1 + lead) / 2) if mock.labels else "-1.0")
            self.reply({"uuid": name, "label": None})

        def log_message(self, *args):
            pass

    (tmp_path / "videos").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.labels, mock.n_requests = {}, 0
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        options = f"url:'http://127.0.0.1:{mock.server_port}',video_dir:{tmp_path}/videos,retries:1"
        yield mock, f"{CUE} reward.teacher=pref_collect reward.teacher_kwargs={{{options}}}"
        mock.shutdown()


def test_pref_collect_gets_videos_and_its_labels_join_the_right_clips(pref_collect, tmp_path, monkeypatch):
    mock, overrides = pref_collect
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    result = train(tmp_path / "run", overrides)
    assert base64.b64decode(mock.login.removeprefix("Basic ")) == b"ann:hunter2"
    assert (result.labels["answered"], result.labels["skipped"], len(mock.labels)) == (24, 1, 24)
    with closing(LabelStore(result.path / "labels.sqlite")) as store:
        for number, choice in list(store.choices().items())[1:]:
            first, second = ((clip.arrays["obs"] > 0).sum() for clip in store.query(number)[1:])
            assert choice == {1: Choice.FIRST, -1: Choice.SECOND, 0: Choice.TIE}[np.sign(first - second)]


def test_pref_collect_that_does_not_answer_is_named_before_training(pref_collect, tmp_path):
    mock, overrides = pref_collect
    mock.shutdown()  # it still accepts connections
    with pytest.raises(rlfb.ConfigError, match=r"no pref-collect server.*timed out"):
        train(tmp_path / "run", f"{overrides} reward.teacher_kwargs.timeout=0.2")


def test_a_run_that_had_no_queries_resumes_with_a_person(tmp_path):
    """It kept no log of actions, so its clips must come from episodes that begin after the resume."""
    labels = "reward=preference reward.fragment_length=4 reward.window=96 reward.n_rounds=1 reward.epochs=1"
    train(tmp_path / "source", f"{FINDCAVE} {labels} reward.n_queries=4 total_timesteps=32")
    seeded = f"reward.labels={tmp_path}/source reward.n_queries=0 reward.teacher=human"
    train(run := tmp_path / "run", f"{FINDCAVE} {labels} {seeded} total_timesteps=32")
    arguments = ["train", f"resume={run}", "total_timesteps=128", "reward.n_queries=2"]
    with serving(arguments, tmp_path / "log") as (process, client):
        answer(client, run, 2)
        assert process.wait(120) == 0
    with closing(LabelStore(run / "labels.sqlite")) as store:
        assert store.film(1, 1, "trace") and store.counts()["answered"] == 2
        assert all(clip.arrays["replay.seed"] == clip.steps.seed[0] for clip in store.query(1)[1:])
