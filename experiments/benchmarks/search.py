"""Searches: the confirmed score for a given CPU time, beside unpruned TPE in batches; and the sweeper's own cost."""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import optuna
import psutil
from common import REPORT_SEEDS, print_table, watch

from rlfb.data.folder import RunFolder
from rlfb.data.search import read_search
from rlfb.sweeps.command import sweep
from rlfb.sweeps.problem import Values
from rlfb.sweeps.search import Search
from rlfb.sweeps.slots import Work, fill_slots
from rlfb.sweeps.study import Study

# Budgets so short that the defaults leave room to improve.
TASKS = {
    "navigation": "experiment=navigation condition=BL total_timesteps=24000 algo.learning_starts=1000"
    " eval.n_episodes=100 eval.n_episodes_during=50 eval.n_envs=100 env.max_episode_steps=150",
    "pendulum": "env.id=Pendulum-v1 algo=ppo total_timesteps=24000 eval.n_episodes=20 eval.n_episodes_during=5",
}
PEER_TRIALS, N_JOBS, FRESH_SEEDS, SHARES = 24, 2, range(1000, 1004), (1 / 4, 1 / 2, 1)
Finished = list[tuple[float, float, Values]]
"""Complete trials: the CPU seconds used when each ended, its score, and its values."""


def cpu_seconds() -> float:
    """Of this process and all that it has started, the ended ones included."""
    total = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def planned(task: str, seed: int, folder: Path) -> Study:
    """The study that the command would run."""
    overrides = [*TASKS[task].split(), "search=default", "wandb.mode=disabled", f"hydra.sweep.dir='{folder}'"]
    overrides += [f"seed={seed}", f"hydra.sweeper.sampler.seed={seed}", "hydra.sweeper.n_trials=1000"]
    with mock.patch.object(Search, "run", autospec=True) as run:
        sweep(overrides)
    return run.call_args.args[0].studies[0]


def score_all(study: Study, jobs: list[tuple[Values, int, Path]]) -> list[float]:
    with ThreadPoolExecutor(N_JOBS) as threads:
        outcomes = threads.map(lambda job: study.problem.run(job[0], job[1], job[2], "benchmark", "run", True), jobs)
        return [np.nan if isinstance(scores := study.scores_of(o), str) else scores[0] for o in outcomes]


def peer(study: Study, seed: int, folder: Path) -> tuple[Finished, float]:
    """As Hydra's Optuna sweeper works, with its TPE settings, over the same space."""
    start, finished = cpu_seconds(), []
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=False, constant_liar=False)
    theirs = optuna.create_study(direction="maximize", sampler=sampler)
    for _ in range(PEER_TRIALS // N_JOBS):
        batch = {trial.number: study.space.sample(trial) for trial in [theirs.ask() for _ in range(N_JOBS)]}
        scores = score_all(study, [(values, seed, folder / f"peer_{n}") for n, values in batch.items()])
        for (n, values), score in zip(batch.items(), scores, strict=True):
            theirs.tell(n, score)
            finished += [(cpu_seconds() - start, score, values)] * bool(np.isfinite(score))
    return finished, cpu_seconds() - start


def ours(study: Study, budget: float, folder: Path) -> tuple[Finished, int]:
    start, ended = cpu_seconds(), dict[int, float]()
    study.open(optuna.storages.RDBStorage(f"sqlite:///{folder}/study.db"), "benchmark", folder, "")

    def noting(work: Work) -> Work:
        yield from work
        for trial in study.record().trials:
            if trial.state != "running":
                ended.setdefault(trial.number, cpu_seconds() - start)

    fill_slots(map(noting, study.trials()), N_JOBS, lambda: cpu_seconds() - start > budget)
    return [(ended[t.number], t.scores[0], t.values) for t in study.record().complete if t.scores], len(ended)


def compare(task: str, seed: int) -> list[float]:
    """The confirmed scores of the defaults, the peer at each share of its time, and rlfb at all but the last."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        study, confirmed = planned(task, seed, folder := Path(scratch)), dict[str, float]()

        def confirm(values: Values) -> float:
            key = str(sorted(values.items()))
            if key not in confirmed:
                jobs = [
                    (values, fresh + 10 * seed, folder / f"confirm_{len(confirmed)}_{fresh}") for fresh in FRESH_SEEDS
                ]
                confirmed[key] = float(np.mean(score_all(study, jobs)))
            return confirmed[key]

        def best_by(finished: Finished, seconds: float) -> Values:
            return max((trial for trial in finished if trial[0] <= seconds), key=lambda trial: trial[1])[2]

        defaults = confirm(study.space.defaults())  # and the fork server is warm for both
        theirs, budget = peer(study, seed, folder)
        own, n_trials = ours(study, budget * SHARES[-2], folder)
        scores = [confirm(best_by(theirs, budget * share)) for share in SHARES]
        return [defaults, *scores, *(confirm(best_by(own, budget * share)) for share in SHARES[:-1]), budget, n_trials]


def race(task: str, seeds: list[int]) -> Iterator[list[Any]]:
    rows = []
    for seed in seeds:
        rows.append(compare(task, seed))
        yield [seed, *(f"{value:.4g}" for value in rows[-1])]
    yield ["mean", *(f"{value:.4g}" for value in np.mean(rows, 0))]


def cost(n_trials: int) -> Iterator[list[object]]:
    """Trials that hardly train, each with its offline W&B run."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        task = "-m env.id=CartPole-v1 total_timesteps=64 n_envs=1 eval.n_episodes=1 eval.every=1000 algo.n_steps=32"
        sweeper = f"hydra.sweeper.n_trials={n_trials} hydra.sweeper.confirm_trials=0 hydra.sweeper.n_jobs={N_JOBS}"
        seconds, memory = watch(
            [*task.split(), "search=default", *sweeper.split(), f"hydra.sweep.dir='{folder}'"], folder, False
        )
        held = sum(trial.seconds for trial in read_search(folder)[0].trials)
        inside = sum(RunFolder(path).read_result().wall_seconds for path in folder.glob("trials/*"))
    fifths = " / ".join(f"{np.median(part):.3f}" for part in np.array_split(memory, 5))
    each = N_JOBS * seconds / n_trials
    yield [n_trials, f"{each:.2f} s", f"{each - inside / n_trials:.2f} s", f"{held / (N_JOBS * seconds):.1%}", fifths]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*TASKS, "cost"])
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--trials", type=int, default=500, help="for cost")
    arguments = parser.parse_args()
    if arguments.part == "cost":
        print_table(
            ["trials", "slot time a trial", "outside its run", "slots busy", "sweeper's GB"], cost(arguments.trials)
        )
    else:
        columns = [
            "defaults",
            "peer, T/4",
            "peer, T/2",
            "peer, T",
            "rlfb, T/4",
            "rlfb, T/2",
            "T, CPU s",
            "rlfb's trials",
        ]
        print_table(["seed", *columns], race(arguments.part, arguments.seeds))
