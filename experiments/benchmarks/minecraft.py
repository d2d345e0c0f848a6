"""Real Minecraft's path, on the stand-in that `make stand-in` builds: the bridge, acting, an hour of play, and loading.

Name any of `bridge acting hour loading`; the default is all. Times are CPU times, with one thread.
"""

import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import psutil
import torch
from common import REPORT_SEEDS, print_table, watch
from vpt_update import ONE_X

from rlfb import registry
from rlfb.algos.playback import Playback
from rlfb.data.clips import Choice
from rlfb.data.footage import Footage
from rlfb.data.history import FRAME
from rlfb.data.labels import LabelStore
from rlfb.data.transitions import EXTRA, Transitions
from rlfb.envs.minecraft.voxel.render import render
from rlfb.errors import RlfbError
from rlfb.policies.actor import build_actor
from rlfb.policies.view import View
from rlfb.policies.vpt.layers import Memory

STAND_IN = Path(__file__).parents[2] / ".venv-stand-in" / "bin" / "python"
TASK = registry.build("env", {"name": "minerl_findcave", "python": str(STAND_IN)})
BITS_PER_SECOND = 2_000_000
"""The least that the BASALT videos can have: 150 GB in 5,466 files of up to three minutes."""


def give_orders(folder: str, **orders: Any) -> None:
    os.environ.update(DISPLAY=os.environ.get("DISPLAY", ":0"), MINERL_STAND_IN=json.dumps({"folder": folder, **orders}))


def cpu_seconds() -> float:
    return time.process_time() + sum(sum(p.cpu_times()[:2]) for p in psutil.Process().children(recursive=True))


def milliseconds(function: Callable[[], object], n_calls: int, clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    for _ in range(n_calls):
        function()
    return (clock() - start) / n_calls * 1000


def voxel_frames(n_frames: int) -> Iterator[np.ndarray]:
    """A textured block world in motion, at the game's size."""
    task, rows = registry.build("env", {"name": "minerl_findcave", "ticks_per_step": 1}), np.zeros(1, int)
    envs = task.make(1)
    obs, player = envs.reset(rows, rows), task.scripted_player(envs, np.random.default_rng(0))
    for t in range(n_frames):
        obs = envs.step(rows, player(obs, np.array([t == 0])) * [1, 1, 0]).obs
        picture = np.empty((360, 640, 3), np.uint8)
        blocks, columns, depth = (array[0] for array in envs.world)
        render(blocks, columns, depth, envs.poses[0], picture, np.zeros((3, 3)))
        yield picture


def bridge_cost(n_envs: int) -> float:
    """All processes, the stand-in's own step included: the action over, the frame back, resized and copied."""
    rows, actions = np.arange(n_envs), np.array([[61, 289, 0]] * n_envs)
    with closing(TASK.make(n_envs)) as envs:
        envs.reset(rows, rows)
        return milliseconds(lambda: (envs.extras(rows), envs.step(rows, actions)), 3000, cpu_seconds) / n_envs


def bridge(folder: str) -> None:
    give_orders(folder, still=True)
    costs = {n_envs: [f"{bridge_cost(n_envs):.2f} ms" for _ in range(3)] for n_envs in (1, 4)}
    print_table(["envs", "per step, three runs"], ([n_envs, ", ".join(runs)] for n_envs, runs in costs.items()))
    steps = [Transitions({EXTRA + FRAME: frame[None]}) for frame in voxel_frames(200)]
    with closing(Footage(Path(folder), len(steps), 20)) as footage:
        print(f"Keeping a frame for people: {milliseconds(lambda: footage.add(steps.pop()), len(steps)):.2f} ms")


def acting_costs(seed: int, n_envs: int = 4) -> list[object]:
    torch.manual_seed(seed)
    view = View(TASK.observation_space, TASK.action_space, False)
    actor: Any = build_actor({"name": "vpt", "architecture": ONE_X | {"temperature": 2}, "keys": None}, view)
    pictures = np.random.default_rng(seed).integers(256, size=(n_envs, 128, 128, 3), dtype=np.uint8)
    first = np.zeros(n_envs, bool)
    state = actor.act({"pov": pictures}, first, None, False)[1]
    observed = [[tensor[[row]].numpy() for tensor in state] for row in range(n_envs)]

    def batched() -> None:
        nonlocal state
        state = actor.act({"pov": pictures}, first, state, False)[1]

    def one_at_a_time() -> None:
        """The same network. The memory is copied once into the observation, and once out of it."""
        for row in range(n_envs):
            memory = Memory(*map(torch.tensor, observed[row]))
            memory = actor.act({"pov": pictures[[row]]}, first[:1], memory, False)[1]
            observed[row] = [tensor.numpy().copy() for tensor in memory]

    times = [[milliseconds(scheme, 4) / n_envs for scheme in (one_at_a_time, batched)] for _ in range(5)]
    theirs, ours = np.median(times, axis=0)
    with torch.no_grad():
        encoder = milliseconds(lambda: actor.net.img_process(torch.from_numpy(pictures)), 4) / n_envs
    return [seed, f"{theirs:.1f} ms", f"{ours:.1f} ms", f"{theirs / ours:.2f}x", f"{encoder:.1f} ms"]


def acting(folder: str) -> None:
    header = ["seed", "per frame, one env at a time", "4 envs batched", "speed-up", "image encoder alone"]
    print_table(header, map(acting_costs, REPORT_SEEDS))


def answer_at_random(path: Path, is_over: threading.Event) -> None:
    rng = np.random.default_rng(0)
    while not is_over.wait(1):
        with suppress(RlfbError), closing(LabelStore(path)) as store:
            choices = [(number, (Choice.FIRST, Choice.SECOND)[rng.integers(2)]) for number in store.open_queries(100)]
            store.answer(choices, "random", simulated=True)


def hour(folder: str) -> None:
    """The default run, but with the small VPT that ships, few labels, and one evaluation episode at each end."""
    give_orders(folder, fault_every=2000, leak_mb=0.02)
    run, is_over = Path(folder, "run"), threading.Event()
    overrides = f"""
        env=minerl_findcave reward=preference env.python={STAND_IN} env.step_timeout=5 total_timesteps=72000
        algo.model=voxel algo.weights=voxel reward.n_queries=20 eval.n_episodes=1 eval.n_episodes_during=1
        eval.every=100000 video.n_episodes=0 threads=1 wandb.mode=disabled hydra.run.dir={run}
    """.split()
    threading.Thread(target=answer_at_random, args=(run / "labels.sqlite", is_over)).start()
    try:
        seconds, memory = watch(overrides, run)
    finally:
        is_over.set()
    result, pids = json.loads((run / "result.json").read_text()), Path(folder, "pids").read_text().split()
    print(f"{result['status']} after {result['env_steps']:,} steps in {seconds:.0f} s (wall); {result['faults']}")
    print("Median GB of all processes, by tenth:", *(f"{np.median(part):.2f}" for part in np.array_split(memory, 10)))
    print(f"{sum(psutil.pid_exists(int(pid)) for pid in pids)} of the stand-in's {len(pids)} processes are left.")


def write_recording(stem: Path, n_frames: int) -> None:
    with av.open(str(stem.with_suffix(".mp4")), "w") as container:
        stream: Any = container.add_stream("libx264", 20, width=640, height=360, bit_rate=BITS_PER_SECOND)
        for picture in voxel_frames(n_frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    mouse = {"x": 640.0, "y": 360.0, "dx": 6.0, "dy": 0.0, "dwheel": 0.0, "buttons": [], "newButtons": []}
    keyboard = {"keys": ["key.keyboard.w"], "newKeys": [], "chars": ""}
    line = {"mouse": mouse, "keyboard": keyboard, "isGuiOpen": False, "hotbar": 0, "tick": 0, "milli": 0}
    stem.with_suffix(".jsonl").write_text(f"{json.dumps(line)}\n" * n_frames)


def loading(folder: str, n_frames: int = 1000, n_rows: int = 4) -> None:
    """Every frame is kept, and each size of folder is read whole."""
    write_recording(original := Path(folder, "original"), n_frames)
    with av.open(path := original.with_suffix(".mp4")) as video:
        rate = 1000 / milliseconds(video.decode(video=0).__next__, n_frames)
    print(
        f"A recording has {path.stat().st_size / n_frames / 1000:.1f} kB a frame. Decoding alone: {rate:,.0f} a second."
    )

    def measure(n_files: int) -> list[object]:
        (data := Path(folder, str(n_files))).mkdir()
        for suffix in (".mp4", ".jsonl"):
            for i in range(n_files):
                (data / f"{i}{suffix}").hardlink_to(original.with_suffix(suffix))
        start, rows, memory = time.process_time(), np.arange(n_rows), 0
        playback = Playback(TASK.demonstrations(data), str(data), 0)
        for _ in range(n_files // n_rows):
            playback.reset(rows, rows)
            while not playback.step(rows, playback.actions()).truncated.all():
                memory = max(memory, process.memory_info().rss)
        rate = n_files * n_frames / (time.process_time() - start)
        return [f"{n_files * n_frames:,}", f"{rate:,.0f}", f"{memory / 1e6:.0f} MB"]

    process = psutil.Process()
    print_table(["frames", "frames/s", "peak memory of the process"], map(measure, (4, 24)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    benchmarks: dict[str, Callable[[str], None]] = {
        "bridge": bridge,
        "acting": acting,
        "hour": hour,
        "loading": loading,
    }
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](scratch)
