"""A search from start to end: one study for each problem, all sharing the slots."""

import itertools
import re
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import optuna
from hydra.core.override_parser.types import Override

from rlfb.data.folder import RunFolder
from rlfb.data.identity import digest
from rlfb.data.search import write_search
from rlfb.data.text import aligned, printable
from rlfb.errors import ConfigError, RlfbError
from rlfb.reports.search import as_text
from rlfb.sweeps import confirmation, storage
from rlfb.sweeps.dimensions import dimension, listed
from rlfb.sweeps.problem import Problem
from rlfb.sweeps.processes import Processes
from rlfb.sweeps.settings import AT, SweeperSettings
from rlfb.sweeps.slots import Work, fill_slots
from rlfb.sweeps.space import Space, idle_keys
from rlfb.sweeps.study import Study

SECONDS_BETWEEN_RECORDS = 10


def _slug(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII).strip("_")[:80]


def _seeds(sweeps: Sequence[Override], settings: SweeperSettings) -> list[int]:
    seeds = [seed for override in sweeps if override.key_or_group == "seed" for seed in listed(override)]
    if any(type(seed) is not int or not 0 <= seed < 2**32 for seed in seeds) or len(set(seeds)) < len(seeds):
        raise ConfigError(f"The seeds {seeds} should be different whole numbers, from 0 up.")
    if seeds and settings.n_seeds not in (1, len(seeds)):
        raise ConfigError(f"{AT}.n_seeds={settings.n_seeds}, but {len(seeds)} seeds are listed. Give only one of them.")
    return seeds


def _in_turn(iterators: Iterable[Iterator[Work]]) -> Iterator[Work]:
    """Lazily, since a trial is sampled when it is taken."""
    waiting = list(iterators)
    while waiting:
        if work := next(first := waiting.pop(0), None):
            waiting.append(first)
            yield work


class Search:
    """Making one checks everything, and writes nothing."""

    def __init__(self, problems: Sequence[Problem], sweeps: Sequence[Override], settings: SweeperSettings) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.settings, seeds = settings, _seeds(sweeps, settings)
        typed = [dimension(override) for override in sweeps if override.key_or_group != "seed"]
        spaces = [Space(problem, typed, settings.conditional, settings.default_space) for problem in problems]
        if idle := list(dict.fromkeys(idle_keys(spaces))):
            raise ConfigError(*idle)
        if not any(space.keys for space in spaces):
            raise ConfigError("There is nothing to search. Add search=default, or a range: 'KEY=interval(LOW,HIGH)'.")
        self.studies = [Study(problem, space, settings, seeds) for problem, space in zip(problems, spaces, strict=True)]
        how = settings.model_dump(include={"sampler", "pruner", "warmup"})
        self.name = settings.study_name or f"search_{digest([how, *(s.definition for s in self.studies)])[:8]}"
        self.default_folder = Path("outputs", _slug(self.name) or digest(self.name)[:8])

    def run(self, folder: Path, n_slots: int, processes: Processes | None) -> None:
        """Raises if a study has no complete trial."""
        with RunFolder(folder).locked():
            store, shown = storage.open_storage(self.settings.storage, folder)
            self._open(store, folder)
            try:
                self._work(folder, n_slots, processes)
            except KeyboardInterrupt:
                print("Stopped. The same command carries on.", flush=True)
                raise
            finally:
                self._record(folder)
        self._summarize(folder, shown)

    def _work(self, folder: Path, n_slots: int, processes: Processes | None) -> None:
        def is_stopping() -> bool:
            return processes is not None and processes.is_stopping

        with processes.stopping_cleanly() if processes else nullcontext():
            for phase in (Study.trials, confirmation.confirmations):
                fill_slots(self._recording(_in_turn(map(phase, self.studies)), folder), n_slots, is_stopping)
        if is_stopping():
            raise KeyboardInterrupt
        for study in self.studies:
            confirmation.crown(study)

    def _record(self, folder: Path) -> None:
        write_search(folder, [study.record() for study in self.studies])

    def _open(self, store: optuna.storages.BaseStorage, folder: Path) -> None:
        slugs = [_slug(study.problem.label) if len(self.studies) > 1 else "" for study in self.studies]
        if len({slug.lower() for slug in slugs}) < len(slugs):
            slugs = [f"{i}_{slug}" for i, slug in enumerate(slugs)]
        names = [f"{self.name}/{slug}" if slug else self.name for slug in slugs]
        storage.check_folder(folder, names)
        for study, name, slug in zip(self.studies, names, slugs, strict=True):
            study.open(store, name, folder, slug)
        self._record(folder)
        print(f"Searching in {folder}. If this is stopped, the same command carries on.")
        for notice in dict.fromkeys(study.problem.notice for study in self.studies if study.problem.notice):
            print(notice)
        for rows, alike in itertools.groupby(
            self.studies, lambda s: [["", d.name, d] for d in s.space.dimensions.values()]
        ):
            for study in alike:
                n_done = sum(trial.state != "running" for trial in study.record().trials)
                told = f"{study.name}: {study.definition['the objective']} in {study.n_trials} trials"
                told += f" of {study.problem.budget[0]:,} steps" if study.problem.budget else ""
                print(printable(told + f", of which {n_done} are done" * bool(n_done)))
            print(aligned(rows), flush=True)

    def _recording(self, works: Iterator[Work], folder: Path) -> Iterator[Work]:
        """Keeps `search.json` fresh enough for a report on a running search."""
        recorded = time.monotonic()
        for work in works:
            yield work
            if time.monotonic() - recorded > SECONDS_BETWEEN_RECORDS:
                self._record(folder)
                recorded = time.monotonic()

    def _summarize(self, folder: Path, shown_storage: str) -> None:
        records = [study.record() for study in self.studies]
        for study, record in zip(self.studies, records, strict=True):
            print("", as_text(record), sep="\n")
            for winner in record.winners:
                command = study.problem.command(folder / str(winner.hyperparams), [*winner.scores, *study.seeds][0])
                print(f"To run {'the ' * (not winner.trial)}{winner.name} again: {command}")
        print(f"\nFor history and importance: rlfb report {shlex.quote(str(folder))}")
        print(f"Or: optuna-dashboard {shlex.quote(shown_storage)}", flush=True)
        if empty := [record for record in records if not record.winners]:
            what = "Every candidate failed on a fresh seed" if empty[0].complete else "No trial completed"
            raise RlfbError(f"{what} in the study {empty[0].name}. The causes are above, and in each run's log.txt.")
