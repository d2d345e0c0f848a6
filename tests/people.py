"""Scripted stand-ins for people at the labelling server."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
import pytest
from helpers import wait_until

from rlfb.data.labels import LabelStore

RLFB = [sys.executable, "-m", "rlfb"]


@contextmanager
def serving(arguments, log):
    """Run a command that prints a link. Yields its process, and a client whose `link` is that."""
    with log.open("w") as file:
        process = subprocess.Popen([*RLFB, *map(str, arguments)], stdout=file, stderr=subprocess.STDOUT)
    try:
        wait_until(lambda: "Label at" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        link, port = re.search(r"Label at (http://\S+:(\d+)/\S*)", log.read_text()).groups()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            client.link = link
            yield process, client
    finally:
        process.kill()
        process.wait()


def has_evaluated(folder):
    """Then the first round has been filmed."""
    return (folder / "metrics.csv").exists() and "eval/" in (folder / "metrics.csv").read_text()


def queue(client, participant="ann", **more):
    return client.post("/api/queue", json={"participant": participant, **more}).raise_for_status().json()


def put(client, pair, choice, participant="ann", **more):
    body = {"participant": participant, "condition": pair["condition"], "choice": choice, **more}
    return client.put(f"/api/pairs/{pair['id']}/answer", json=body).raise_for_status().json()


def better_side(folder, pair, worth=lambda clip: clip.total(clip.steps.env_reward)):
    with closing(LabelStore(folder / "labels.sqlite")) as store:
        clips = store.query(pair["id"])[1:]
    left, right = (worth(clips[int(pair[side]["trajectory"].split("/")[-2])]) for side in ("left", "right"))
    return "equal" if left == right else "left" if left > right else "right"


def answer(client, folder, n, participant="ann"):
    for _ in range(n):
        pair = wait_until(lambda: queue(client, participant)["pairs"])[0]
        put(client, pair, better_side(folder, pair), participant)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (path := os.environ.get("RLFB_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on PATH or in RLFB_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic", "--disable-gpu"])
