"""The labelling page in Chromium, answered by a script: its speed, and what a kill does to a crowd's answers."""

import argparse
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from common import print_table
from playwright.sync_api import Page, sync_playwright

from rlfb.data.clips import Clip
from rlfb.data.labels import TRACE, LabelStore

TASKS = {"Pendulum": "env=gym env.id=Pendulum-v1", "FindCave": "env=minerl_findcave total_timesteps=128000"}
SECONDS_A_PAIR = 0.4
N_PEOPLE, N_LABELS = 20, 10_000
# From the key going down to both clips of another pair having shown a frame while playing.
TIMER = """
addEventListener("keydown", (event) => {
  const before = document.getElementById("pair").dataset.pair;
  window.took = new Promise((resolve) => {
    const look = () => {
      const videos = [...document.querySelectorAll(".clip video")];
      const plays = videos.every((video) => !video.paused && video.readyState >= 2);
      if (document.getElementById("pair").dataset.pair === before || !plays) return requestAnimationFrame(look);
      requestAnimationFrame(() => resolve(performance.now() - event.timeStamp));
    };
    look();
  });
}, true);
"""


@contextmanager
def serving(arguments: list[str]) -> Iterator[tuple[subprocess.Popen[str], str]]:
    with subprocess.Popen([sys.executable, "-m", "rlfb", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            links = (re.search(r"Label at (\S+)", line) for line in process.stdout or ())
            yield process, next(filter(None, links))[1]
        finally:
            process.kill()


def teach(page: Page, task: str, folder: Path, seed: int) -> list[object]:
    """With answers from true returns. Presses count if the next pair exists."""
    overrides = f"{TASKS[task]} reward=preference reward.teacher=human seed={seed} hydra.run.dir={folder}"
    start, delays, who = time.perf_counter(), [], {"participant": "script"}
    with serving(["train", *overrides.split()]) as (process, link), httpx.Client(base_url=link, timeout=60) as client:
        page.goto(f"{link}?participant=script")
        page.wait_for_selector("#pair[data-pair='0']")
        first_pair = time.perf_counter() - start
        with closing(LabelStore(folder / "labels.sqlite")) as store:
            for number in range(store.about()["n_queries"]):
                page.wait_for_selector(f"#pair[data-pair='{number}']", timeout=600_000)
                time.sleep(SECONDS_A_PAIR)
                queue = client.post("api/queue", json=who).json()
                clips = store.query(number)[1:]
                sides = [clips[int(queue["pairs"][0][side]["video"].split("/")[-2])] for side in ("left", "right")]
                left, right = (clip.total(clip.steps.env_reward) for clip in sides)
                page.keyboard.press("ArrowUp" if left == right else "ArrowLeft" if left > right else "ArrowRight")
                if len(queue["pairs"]) > 2 and queue["training"] == "running":
                    delays.append(page.evaluate("window.took"))
        process.communicate()
    result: dict[str, Any] = json.loads((folder / "result.json").read_text())
    scores = " → ".join(f"{result[when][result['headline']]:.3g}" for when in ("initial", "final"))
    quantiles = " / ".join(f"{ms:.0f}" for ms in np.quantile(delays, [0.5, 0.95]))
    return [task, f"{first_pair:.1f} s", f"{quantiles} ms", len(delays), result["labels"]["answered"], scores]


def speed(seed: int) -> Iterator[list[object]]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for task in TASKS:
            with tempfile.TemporaryDirectory() as scratch, browser.new_page() as page:
                page.add_init_script(TIMER)
                yield teach(page, task, Path(scratch), seed)


def crowd(folder: Path) -> Iterator[list[object]]:
    """People answer as fast as they can, and send an answer again if they get no reply."""
    facts = {"conditions": {"": "default"}, "instruction": "", "fps": 10}
    with closing(store := LabelStore(folder / "labels.sqlite", facts)):
        clip = Clip({"obs": np.zeros((2, 1)), "action": np.zeros(1), "weights": np.ones(1)})
        store.ask([(clip, clip)] * N_LABELS, 0)
        for number in range(N_LABELS):
            store.add_films(number, [{TRACE: b"null"}] * 2)
    acknowledged: list[tuple[int, str, str]] = []

    def person(name: str) -> None:
        with httpx.Client(base_url=link, timeout=60) as client:

            def insist(method: str, path: str, **body: object) -> Any:
                for _ in itertools.count():
                    try:
                        return (
                            client.request(method, path, json={"participant": name, **body}).raise_for_status().json()
                        )
                    except httpx.TransportError:
                        time.sleep(0.1)

            while pairs := insist("POST", "api/queue")["pairs"]:
                insist("PUT", f"api/pairs/{pairs[0]['id']}/answer", choice="equal")
                acknowledged.append((pairs[0]["id"], name, ""))

    start = time.perf_counter()
    with ThreadPoolExecutor(N_PEOPLE) as people:
        with serving(["label", str(folder)]) as (_, link):
            done = people.map(person, [f"person {i}" for i in range(N_PEOPLE)])
            while len(acknowledged) < N_LABELS / 2:
                time.sleep(0.01)
        with serving(["label", str(folder), "--port", str(httpx.URL(link).port)]):
            list(done)
    seconds = time.perf_counter() - start
    with closing(LabelStore(folder / "labels.sqlite")) as store:
        keys, n_pairs = [answer.key for answer in store.answers()], store.n_answered()
    lost, doubled = len(set(acknowledged) - set(keys)), len(keys) - len(set(keys))
    yield [len(acknowledged), lost, doubled, len(keys) - n_pairs, f"{len(acknowledged) / seconds:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "crowd"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.part == "speed":
        header = ["task", "command to first pair", "key to next pair, median / 95%", "presses", "labels", "score"]
        print_table(header, speed(arguments.seed))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            header = ["acknowledged", "lost", "doubled", "pairs that two people answered", "a second"]
            print_table(header, crowd(Path(scratch)))
