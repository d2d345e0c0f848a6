"""`rlfb fit-reward`: reward models from stored comparisons, and how well they and others agree."""

import itertools
import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlfb import registry
from rlfb.config.fitting import FitConfig, fit_config, typed_values
from rlfb.data import labels, spaces, study
from rlfb.data.files import write_text
from rlfb.data.folder import new_folder
from rlfb.data.label_sets import SHARE_OF_FIRST, Label, LabelSet, agreement, read_store, tally
from rlfb.data.text import aligned, number
from rlfb.errors import ConfigError, RlfbError
from rlfb.protocols import FROZEN_FEATURES, IMAGES
from rlfb.rewards.balanced import models_in
from rlfb.rewards.preference.model import FILE_NAME
from rlfb.rewards.preference.offline import Fitter
from rlfb.rewards.preference.settings import ARCHITECTURE
from rlfb.rewards.preference.stored import StoredReward, load_reward_model

FORMAT_VERSION = 1
UNNAMED = Path(FILE_NAME).stem


def _holds_labels(source: Path) -> bool:
    if source.is_dir():
        return labels.store_path(source).is_file() or study.find_feedback(source.resolve()) is not None
    return source.suffix.lower() in (".sqlite", ".db", ".sqlite3")


def read_labels(sources: Sequence[Path], config: FitConfig, cleanup: ExitStack) -> dict[str, LabelSet]:
    """By condition, pooled over the sources."""
    sets: dict[str, LabelSet] = {}
    places = {
        (source.is_dir() and study.find_feedback(source)) or labels.store_path(source): source
        for source in map(Path.resolve, sources)
    }
    for place, source in places.items():
        if place.is_dir():
            found = study.read_study(place, config.study.left_out, config.study.worth)
        elif place.is_file():
            stored = read_store(cleanup.enter_context(closing(labels.LabelStore(place))))
            if not (found := {name or UNNAMED: labelled for name, labelled in stored.items()}):
                raise RlfbError(f"{source} has no answered query.")
        else:
            has = f"has neither {labels.FILE_NAME} nor {study.FEEDBACK}" if source.is_dir() else "does not exist"
            raise RlfbError(f"{source} {has}.")
        for name, more in found.items():
            if not more.labels:
                raise RlfbError(f"{source} has no answered query for {name}.")
            pooled = sets.setdefault(name, LabelSet(more.spaces, [], set()))
            if more.spaces != pooled.spaces:
                raise RlfbError(f"The labels in {source} are from an env with other spaces than those in {sources[0]}.")
            pooled.labels.extend(more.labels)
            pooled.teachers.update(more.teachers)
    return sets


class Fit:
    """The labels and the settings of one command."""

    def __init__(self, sources: Sequence[Path], values: dict[str, Any], cleanup: ExitStack) -> None:
        if not sources:
            raise ConfigError("Name the labels: a run folder, a labels.sqlite, or the study's dataset.")
        self.config = fit_config(values, {})
        beside = labels.store_path(sources[0]).with_name(FILE_NAME)
        self._earlier = (
            load_reward_model(beside) if labels.store_path(sources[0]).is_file() and beside.is_file() else None
        )
        self.configure(values)
        torch.set_num_threads(self.config.threads)
        self.sets = read_labels(sources, self.config, cleanup)

    def configure(self, values: dict[str, Any]) -> None:
        spec = self._earlier.model.spec if self._earlier else {}
        self.config = fit_config(values, {key: spec[key] for key in ARCHITECTURE if spec})
        self._needs = registry.get("net", self.config.reward.net).needs
        self.encoder = self._earlier.encoder if self._earlier and FROZEN_FEATURES in self._needs else None
        if FROZEN_FEATURES in self._needs and not self.encoder:
            raise ConfigError(
                f"reward.net={self.config.reward.net} needs the {FILE_NAME} of a VPT run beside the labels."
            )

    def fitter(self, name: str) -> Fitter:
        found, config = self.sets[name], self.config
        if IMAGES in self._needs and not spaces.has_image(spaces.from_json(found.spaces["observation_space"])):
            raise ConfigError(f"reward.net={config.reward.net} needs {IMAGES}, but these labels have none.")
        spec = config.reward.model_spec(found.spaces, self.encoder, ", ".join(sorted(found.teachers)))
        return Fitter(spec, found.labels, config.reward, config.seed, config.device)


def held_out_scores(fitter: Fitter, n_folds: int) -> dict[str, Any]:
    """Accuracy leaves ties out, and the loss is the cross-entropy of all held-out labels."""
    scores: dict[str, Any] = {"heldout_accuracy": None, "heldout_loss": None, "by_participant": {}}
    if folds := list(fitter.held_out(n_folds)):
        rows, logits = map(np.concatenate, zip(*folds, strict=True))
        targets = np.array([SHARE_OF_FIRST[fitter.labels[row].choice] for row in rows])
        is_right, is_strict = logits * (targets - 0.5) > 0, targets != 0.5
        scores["heldout_loss"] = float(np.mean(np.logaddexp(0, logits) - targets * logits))
        scores["heldout_accuracy"] = float(is_right[is_strict].mean()) if is_strict.any() else None
        people = np.array([fitter.labels[row].participant or "" for row in rows])
        for person in sorted(set(people[is_strict].tolist()) - {""}):
            scores["by_participant"][person] = float(is_right[is_strict & (people == person)].mean())
    return {"held_out": fitter.holds_out, **scores}


def _votes_of(model: StoredReward, pairs: Sequence[Label]) -> dict[Hashable, float]:
    votes = []
    for label in pairs:
        first, second = (clip.total(model.score(clip.steps.columns)) for clip in label.query()[1:])
        votes.append((label.pair, label.vote((1 + float(np.sign(first - second))) / 2)))
    return tally(votes)


def _agreements(sets: dict[str, LabelSet], models: dict[str, StoredReward]) -> Iterator[dict[str, Any]]:
    """Between every two of the label sets and models. A model votes on every pair that any of the sets has."""
    pairs = list({label.pair: label for found in sets.values() for label in found.labels}.values())
    votes = {name: tally((label.pair, label.vote()) for label in found.labels) for name, found in sets.items()}
    votes |= {name: _votes_of(model, pairs) for name, model in models.items()}
    personal = {
        name: tally(((label.participant, label.pair), label.vote()) for label in found.labels if label.participant)
        for name, found in sets.items()
    }
    for one, other in itertools.combinations(votes, 2):
        share, n_pairs = agreement(votes[one], votes[other])
        same_person = agreement(personal.get(one, {}), personal.get(other, {}))[0]
        yield {"between": one, "and": other, "agreement": share, "pairs": n_pairs, "same_participant": same_person}


def _others(paths: Sequence[Path], fit: Fit, cleanup: ExitStack) -> tuple[dict[str, LabelSet], dict[str, StoredReward]]:
    """What `--compare` names. A run folder gives both its labels and its model."""
    sets: dict[str, LabelSet] = {}
    models: dict[str, StoredReward] = {}
    for path in paths:
        found = read_labels([path], fit.config, cleanup) if _holds_labels(path) else {}
        sets |= {f"{_prefix(name)}labels in {path}": labelled for name, labelled in found.items()}
        files = (
            [file for named in models_in(path).values() for file in named] if path.is_dir() else [path] * (not found)
        )
        if not found and not files:
            raise RlfbError(f"--compare {path}: it holds neither labels nor a reward model.")
        models |= {str(file): load_reward_model(file) for file in files}
    ours = next(iter(fit.sets.values())).spaces
    for name, labelled in (fit.sets | sets).items():
        if labelled.spaces != ours:
            raise RlfbError(f"{name}: those labels are from an env with other spaces than the rest.")
    for model in models.values():
        model.check_fits(
            spaces.from_json(ours["observation_space"]), spaces.from_json(ours["action_space"]), "the labels' env"
        )
    return sets, models


def _prefix(name: str) -> str:
    return f"{name} " * (name != UNNAMED)


def fit_reward(sources: Sequence[Path], overrides: Sequence[str], out: Path | None, compare: Sequence[Path]) -> None:
    """Fit one model to all of each condition's labels. Others, fitted to parts of them, give the held-out scores."""
    out = out or new_folder("fit")
    with ExitStack() as cleanup:
        fit = Fit(sources, typed_values(overrides), cleanup)
        other_sets, other_models = _others(compare, fit, cleanup)
        paths = {name: out / f"{name}.safetensors" for name in fit.sets}
        if taken := [path for path in (*paths.values(), out / "fit.json") if path.exists()]:
            raise RlfbError(f"{taken[0]} exists already. Choose another --out.")
        out.mkdir(parents=True, exist_ok=True)
        results = {}
        for name, path in paths.items():
            found, fitter = fit.sets[name], fit.fitter(name)
            print(f"Fitting {path.name} to {len(found.labels):,} labels from {fitter.spec['teacher']}.", flush=True)
            scores = held_out_scores(fitter, fit.config.folds)
            fitter.fit().save(path, fit.encoder)
            results[name] = {
                "file": path.name,
                "labels": len(found.labels),
                "teacher": fitter.spec["teacher"],
                **scores,
            }
        models = {f"{_prefix(name)}model": load_reward_model(path) for name, path in paths.items()}
        sets = {f"{_prefix(name)}labels": found for name, found in fit.sets.items()}
        agreements = list(_agreements(sets | other_sets, models | other_models))
    about = {"format_version": FORMAT_VERSION, "sources": list(map(str, sources)), "config": fit.config.model_dump()}
    write_text(out / "fit.json", json.dumps(about | {"models": results, "agreement": agreements}, indent=2) + "\n")
    _print_results(out, results, agreements)


def _print_results(out: Path, results: dict[str, dict[str, Any]], agreements: list[dict[str, Any]]) -> None:
    rows = [["model", "labels", "held out", "accuracy", "loss", "worst to best participant"]]
    for result in results.values():
        each = list(result["by_participant"].values())
        scores = [number(result[key], 3) for key in ("heldout_accuracy", "heldout_loss")]
        spread = f"{min(each):.2f} to {max(each):.2f}" if each else "-"
        rows.append([result["file"], result["labels"], result["held_out"], *scores, spread])
    print("", aligned(rows), "", sep="\n")
    rows = [["between", "and", "agreement", "pairs", "same participant"]]
    rows += [
        [a["between"], a["and"], number(a["agreement"], 3), a["pairs"], number(a["same_participant"], 3)]
        for a in agreements
    ]
    print(aligned(rows), "A model's agreement with its own labels is not held out.", "", sep="\n")
    use = f"reward=fixed reward.path={out}" if UNNAMED in results else f"experiment=navigation reward.model_dir={out}"
    print(f"Saved in {out}. To train on it: {use}")
