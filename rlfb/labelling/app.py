"""The labelling page and its JSON API."""

import json
import mimetypes
import sqlite3
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import fastapi
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

import rlfb
from rlfb.data.clips import Choice
from rlfb.data.labels import TRACE, LabelStore
from rlfb.data.transitions import is_obs_column
from rlfb.errors import RlfbError
from rlfb.labelling.desk import Desk, Slot
from rlfb.labelling.guard import Guard
from rlfb.labelling.schemas import (
    About,
    AnswerBody,
    ClipLinks,
    Pair,
    Participant,
    Queue,
    QueueRequest,
    Review,
    Trajectory,
)

Number = Annotated[int, fastapi.Path(ge=0, lt=2**31)]
ClipNumber = Annotated[int, fastapi.Path(ge=0, le=1)]


class _Video(Response):
    media_type = "video/mp4"


def _found(thing: Any, what: str) -> Any:
    if thing is None:
        raise HTTPException(404, f"There is no {what}.")
    return thing


def make_app(store: LabelStore, token: str | None, is_training: bool) -> FastAPI:
    """Handlers are coroutines, so they take turns on one connection to the store."""
    desk = Desk(store)
    app = FastAPI(title="rlfb labelling", version=rlfb.__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)

    @app.exception_handler(RequestValidationError)
    async def bad_request(request: Request, error: RequestValidationError) -> Response:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        return Response(json.dumps({"detail": "; ".join(faults)}), 422, media_type="application/json")

    @app.exception_handler(sqlite3.Error)
    @app.exception_handler(RlfbError)
    async def store_failed(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": f"The label store failed: {error}"}, 503)

    def check_condition(condition: str) -> None:
        if condition not in desk.views:
            raise HTTPException(422, f"The condition should be one of {list(desk.views)}.")

    def slot_of(pair: int, condition: str) -> Slot:
        check_condition(condition)
        _found(store.film(pair, 0, TRACE), f"pair {pair}")
        return Slot(pair, condition)

    def describe(slot: Slot, participant: str) -> Pair:
        choices, view = desk.choices(slot, participant), desk.views[slot.condition]
        paths = [f"/api/pairs/{slot.pair}/clips/{int(choices[side] == Choice.SECOND)}" for side in ("left", "right")]
        left, right = (
            ClipLinks(video=view and f"{path}/video?{urlencode({'view': view})}", trajectory=f"{path}/trajectory")
            for path in paths
        )
        answer = store.answer_of(slot.pair, participant, slot.condition)
        side = next((side for side, choice in choices.items() if answer and choice == answer.choice), None)
        is_practice = slot.pair in desk.practice
        return Pair(id=slot.pair, condition=slot.condition, practice=is_practice, left=left, right=right, choice=side)

    @app.get("/api/about")
    async def about() -> About:
        """What is being labelled."""
        facts = store.about()
        return About(kind=desk.kind, instruction=facts["instruction"], conditions=desk.views, fps=facts["fps"])

    @app.post("/api/queue")
    async def queue(body: QueueRequest) -> Queue:
        """A participant's next pairs. The first call enrols them."""
        if body.condition is not None:
            check_condition(body.condition)
        facts, is_run, last = store.about(), desk.kind == "run", store.last_answer(body.participant)
        own = [] if is_run else store.answers(body.participant)  # in a run, they do not decide what comes next
        slots = desk.upcoming(body.participant, own, body.condition, body.count)
        answered = store.n_answered() if is_run else len(own)
        n_awaited = max(facts.get("waiting_for", 0) - answered, 0) * is_training
        return Queue(
            pairs=[describe(slot, body.participant) for slot in slots],
            last=describe(Slot(last.query, last.condition), body.participant) if last else None,
            answered=answered,
            total=facts["n_queries"] if is_training else len(store) * len(desk.views),
            training=("waiting" if n_awaited else "running" if is_training else "stopped") if is_run else None,
            waiting_for=n_awaited,
        )

    @app.get("/api/pairs/{pair}")
    async def one_pair(pair: Number, participant: Participant, condition: str = "") -> Pair:
        """Any pair, as this participant sees it."""
        return describe(slot_of(pair, condition), participant)

    @app.put("/api/pairs/{pair}/answer")
    async def answer(pair: Number, body: AnswerBody) -> Pair:
        """The answer is on disk when this returns. Sending it again changes nothing; another one replaces it."""
        desk.record(slot := slot_of(pair, body.condition), body.participant, body.choice, body.seconds, body.note)
        return describe(slot, body.participant)

    @app.delete("/api/pairs/{pair}/answer")
    async def undo(pair: Number, participant: Participant, condition: str = "") -> Pair:
        """Take the participant's answer back. The pair is then next in their queue."""
        desk.undo(slot := slot_of(pair, condition), participant)
        return describe(slot, participant)

    @app.get("/api/pairs/{pair}/clips/{clip}/video", response_class=_Video)
    async def video(pair: Number, clip: ClipNumber, view: str) -> Response:
        """H.264, with a frame for each observation."""
        return _Video(_found(store.film(pair, clip, view) if view in desk.views.values() else None, "such video"))

    @app.get("/api/pairs/{pair}/clips/{clip}/trajectory")
    async def trajectory(pair: Number, clip: ClipNumber) -> Trajectory:
        """What another front end needs to draw the clip itself."""
        trace, arrays = _found(store.film(pair, clip, TRACE), f"pair {pair}"), store.query(pair)[1:][clip].arrays
        numbers = {k: v.tolist() for k, v in arrays.items() if is_obs_column(k) and (v.dtype != "uint8" or v.ndim < 3)}
        return Trajectory(observations=numbers, actions=arrays["action"].tolist(), trace=json.loads(trace))

    @app.get("/api/review")
    async def review() -> Review | None:
        """What a run's labels have done; null until the reward model has been fitted."""
        return Review(**found[0]) if (found := store.review()) else None

    @app.get("/api/review/video", response_class=_Video)
    async def review_video() -> Response:
        """The agent's latest training episode."""
        return _Video(_found(store.review(), "review yet")[1])

    @app.post("/api/train-on", status_code=204)
    async def train_on() -> None:
        """Let a waiting run go on. Its open pairs stay open."""
        store.set_about({"released": store.about().get("waiting_for", 0)})

    # Windows takes these from its registry, where they are often wrong, and browsers then refuse the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
