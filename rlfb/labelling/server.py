"""Serving a label store. As a program, it is the server of a training run."""

import asyncio
import json
import socket
import sys
import threading
from contextlib import closing
from pathlib import Path

import uvicorn

from rlfb.data.labels import LabelStore
from rlfb.labelling.app import make_app


def serve(path: Path, listening: socket.socket, token: str | None, is_training: bool) -> None:
    """Until Ctrl-C; for a training run, until the standard input ends."""
    with closing(LabelStore(path)) as store:
        app = make_app(store, token, is_training)
        options = {"lifespan": "off", "ws": "none", "proxy_headers": False, "timeout_graceful_shutdown": 2}
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", **options))  # type: ignore[arg-type]

        def stop_with_input() -> None:
            sys.stdin.read()
            server.should_exit = True

        if is_training:
            threading.Thread(target=stop_with_input, daemon=True).start()
        # asyncio leaves Nagle's algorithm on for a socket that it did not make, which delays each reply by 40 ms.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Windows's default loop would tie the socket to this process, and a server that replaces it could not accept.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(server.serve([listening]))


if __name__ == "__main__":
    store_path, descriptor, given_token = json.loads(sys.stdin.readline())
    serve(Path(store_path), socket.socket(fileno=descriptor), given_token, is_training=True)
