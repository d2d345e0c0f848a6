"""The labelling server's CPU time for each request, when one person has answered all but the last pairs."""

import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from common import print_table

from rlfb.data.clips import Choice, Clip
from rlfb.data.labels import TRACE, Answer, LabelStore
from rlfb.labelling.app import make_app

SIZES = (("run", 500), ("run", 5000), ("study", 24), ("study", 240))
"""The usual number of pairs, and ten times that."""
N_CALLS, N_OPEN, FILM_BYTES = 30, 10, 10_000
REQUESTS: dict[str, tuple[str, str, Any]] = {
    "queue": ("POST", "queue", {"participant": "script"}),
    "answer": ("PUT", "pairs/0/answer", {"participant": "script", "choice": "equal"}),
    "video": ("GET", "pairs/0/clips/0/video?view=default", None),
    "trajectory": ("GET", "pairs/0/clips/0/trajectory", None),
}


def filled(path: Path, kind: str, n_pairs: int) -> LabelStore:
    facts = {"conditions": {"": "default"}, "instruction": "", "fps": 10} | ({"kind": kind} if kind != "run" else {})
    store = LabelStore(path, facts)
    clip = Clip({"obs": np.zeros((26, 3)), "action": np.zeros(25), "weights": np.ones(25)})
    store.ask([(clip, clip)] * n_pairs, 0)
    for number in range(n_pairs):
        store.add_films(number, [{TRACE: b"null", "default": bytes(FILM_BYTES)}] * 2)
    store.put(Answer(number, Choice.FIRST, "human", True, "script") for number in range(n_pairs - N_OPEN))
    return store


async def milliseconds(store: LabelStore) -> list[str]:
    """Without sockets, and with the client's share. Each answer has a new note, so that it is written."""
    transport, found = httpx.ASGITransport(make_app(store, None, False)), []
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1/api/") as client:
        for method, path, body in REQUESTS.values():
            times = []
            for i in range(N_CALLS):
                start, sent = time.process_time(), body | {"note": str(i)} if method == "PUT" else body
                (await client.request(method, path, json=sent)).raise_for_status()
                times.append(time.process_time() - start)
            found.append(f"{1000 * np.median(times):.1f} ms")
    return found


def measure(kind: str, n_pairs: int) -> list[object]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(filled(Path(scratch, "labels.sqlite"), kind, n_pairs)) as store,
    ):
        return [kind, n_pairs, *asyncio.run(milliseconds(store))]


if __name__ == "__main__":
    print_table(["store of a", "pairs", *REQUESTS], (measure(*size) for size in SIZES))
