"""`reward=balanced`: the navigation study's mix of the task's reward and one condition's reward model."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import Field

from rlfb.data import labels
from rlfb.errors import suggest
from rlfb.protocols import TRUE_REWARD, RunContext, Task
from rlfb.registry import FullPath, Settings, Text
from rlfb.rewards.fixed import FixedSettings
from rlfb.rewards.mix import Mix, MixSettings
from rlfb.rewards.preference.model import FILE_NAME
from rlfb.rewards.preference.tastes import fit_taste

_ENDINGS = ("-rewardmodel", ".safetensors")


def models_in(folder: Path) -> dict[str, list[Path]]:
    """By name: files called NAME-rewardmodel or NAME.safetensors, and folders NAME that hold a reward model."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        endings = [ending for ending in _ENDINGS if path.name.lower().endswith(ending)]
        if endings or (path / FILE_NAME).is_file():
            found.setdefault(path.name[: -len(endings[0])] if endings else path.name, []).append(path)
    return found


class BalancedSettings(Settings):
    model: Text
    model_dir: FullPath | None
    baseline: Text
    balance: Annotated[float, Field(ge=0, le=1)]
    scale: float
    offset: float
    scale_old: float
    tastes: dict[str, str]
    simulated_queries: Annotated[int, Field(ge=10, le=100_000)]

    @property
    def uses_model(self) -> bool:
        return self.model != self.baseline and self.balance != 0 and self.scale != 0

    @property
    def taste(self) -> str:
        return self.tastes.get(self.model, self.model)

    def simulates(self) -> bool:
        return self.model_dir is None and self.model != self.baseline

    def search_space(self) -> dict[str, str]:
        """Not `balance` or `scale`: judged by the task's own metric, a search would turn the model off."""
        return {"offset": "interval(-1.0, 0.5)"}

    def unused(self, task: Task) -> dict[str, str]:
        idle = [] if self.uses_model else ["offset", "simulated_queries", "tastes"]
        idle += ["balance"] * (self.model == self.baseline or not self.scale)
        idle += ["scale"] * (self.model == self.baseline or not self.balance)
        simulation = dict.fromkeys(("simulated_queries", "tastes") if self.model_dir else (), "model_dir is set")
        return simulation | dict.fromkeys(idle, "this run has no reward model")

    def conflicts(self, at: str) -> Iterator[str]:
        if not self.uses_model and not self.scale_old:
            yield f"{at}.scale_old=0 leaves no reward at all, since this run has no reward model."

    def mismatches(self, task: Task, at: str) -> Iterator[str]:
        if self.model_dir is not None and not Path(self.model_dir).is_dir():
            yield f"{at}.model_dir={self.model_dir} is not a folder. For one file, use reward=mix with a fixed part."
        elif self.model == self.baseline:
            return
        elif self.model_dir is None:
            if not task.tastes:
                yield f"{at}.model_dir needs a value: this env has no simulated teachers."
            elif self.taste not in task.tastes:
                known = [self.baseline, *self.tastes, *task.tastes]
                yield f"No simulated teacher stands in for the condition {self.model}. {suggest(self.taste, known)}"
        elif self.model not in (found := models_in(Path(self.model_dir))):
            files = " or ".join(self.model + ending for ending in _ENDINGS)
            yield f"{at}.model_dir={self.model_dir} has no {files}. {suggest(self.model, [self.baseline, *found])}"
        elif len(paths := found[self.model]) > 1:
            yield f"{at}.model_dir has two models for {self.model}: {paths[0].name} and {paths[1].name}."
        else:
            yield from FixedSettings(path=str(paths[0])).mismatches(task, at)


def _simulate(context: RunContext, settings: BalancedSettings) -> None:
    """Labels mark a folder as holding a run, so they arrive last: a fit that is cut short can be started again."""
    with TemporaryDirectory(prefix=".fitting-", dir=context.folder) as aside:
        fit_taste(replace(context, folder=Path(aside)), settings.taste, settings.simulated_queries)
        for name in (FILE_NAME, labels.FILE_NAME):
            Path(aside, name).replace(context.folder / name)


class Balanced(Mix):
    """balance * (scale * model + offset) + (1 - balance) * scale_old * task; without a model, scale_old * task."""

    needs = (TRUE_REWARD,)

    def __init__(self, context: RunContext, settings: BalancedSettings) -> None:
        balance, path = settings.balance * settings.uses_model, context.folder / FILE_NAME
        if settings.uses_model and settings.model_dir is not None:
            path = models_in(Path(settings.model_dir))[settings.model][0]
        elif settings.uses_model and not (context.folder / labels.FILE_NAME).exists():
            _simulate(context, settings)
        weights = {"env": (1 - balance) * settings.scale_old, "fixed": balance * settings.scale}
        mix = {"weights": weights, "offset": balance * settings.offset, "fixed": {"path": str(path)}}
        super().__init__(context, MixSettings.model_validate(mix))
        self._labels = {}
        if settings.uses_model and settings.simulates():
            with closing(labels.LabelStore(context.folder / labels.FILE_NAME)) as store:
                self._labels = store.counts()

    def labels(self) -> dict[str, int]:
        return self._labels
