"""Refusing a configuration before anything is built, with all of its problems at once."""

import shlex
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import psutil
from omegaconf import OmegaConf

from rlfb import registry
from rlfb.config.checking import check, plain
from rlfb.config.resolve import as_override
from rlfb.config.schema import GROUPS, Config
from rlfb.config.tasks import build_task
from rlfb.data.folder import SIMULATED
from rlfb.data.nested import dotted, flatten
from rlfb.data.spaces import n_bytes
from rlfb.errors import ConfigError, suggest
from rlfb.protocols import Task
from rlfb.registry import Component, Settings


class Chosen(NamedTuple):
    at: str
    choice: str
    """As the user would type it, such as `reward.teacher=oracle`."""
    component: Component
    settings: Settings


class Checked(NamedTuple):
    config: Config
    task: Task
    history_steps: int
    """How many env steps the run must keep."""
    simulated: bool
    """See `Settings.simulates`. The condition's name then says so."""
    chosen: list[Chosen]


@cache
def _root_defaults() -> dict[str, Any]:
    values = plain(OmegaConf.load(registry.CONF_DIR / "config.yaml"))
    chosen: dict[str, Any] = {"hyperparams": "default", "experiment": None} | {group: {} for group in GROUPS}
    return {key: value for key, value in values.items() if key not in ("defaults", "hydra")} | chosen


class _Validation:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.problems: list[str] = []
        self.chosen: list[Chosen] = []
        self.keys = list(flatten(_root_defaults()))
        for group in GROUPS:
            section = values.get(group)
            if isinstance(section, Mapping) and section.get("name") in registry.COMPONENTS[group]:
                self.keys += [dotted(group, key) for key in registry.get(group, section["name"]).schema.model_fields]

    def component(self, kind: str, name: str, name_key: str, values: Any, at: str) -> dict[str, Any] | None:
        """Check a component and its parts. Returns its complete settings if they have no problem of their own."""
        if name not in registry.COMPONENTS[kind]:
            self.problems.append(
                f"{name_key}={name} is not a registered {kind}. {suggest(str(name), registry.COMPONENTS[kind])}"
            )
            return None
        if not isinstance(values, Mapping):
            self.problems.append(f"{at}={values!r} should be a dict of settings.")
            return None
        component = registry.get(kind, name)
        values = {key: value for key, value in values.items() if key != "name"}
        settings, problems = check(component.schema, values, component.defaults, at, self.keys)
        self.problems += problems
        if settings is None:
            return None
        self.problems += settings.conflicts(at)
        self.chosen.append(Chosen(at, f"{name_key}={name}", component, settings))
        complete = settings.model_dump(mode="json")
        for part in settings.parts():
            keys = dotted(at, part.name_key), dotted(at, part.values_key)
            complete[part.values_key] = self.component(
                part.kind, part.name, keys[0], complete.get(part.values_key, {}), keys[1]
            )
        return complete

    def task(self, section: dict[str, Any] | None) -> Task | None:
        if section is None:
            return None
        try:
            task, defaults = build_task(section), registry.get("env", section["name"]).defaults
        except ConfigError as error:
            self.problems += error.args
            return None
        changed = {
            f"env.{key}": value for key, value in section.items() if key != "name" and value != defaults.get(key)
        }
        task.overrides = shlex.join(f"{k}={as_override(v)}" for k, v in ({"env": section["name"]} | changed).items())
        return task

    def unmet_needs(self, task: Task) -> Iterator[str]:
        provided = task.provides().union(*(chosen.settings.provides() for chosen in self.chosen))
        for at, choice, component, settings in self.chosen:
            for need in set(component.needs) - provided:
                others = registry.COMPONENTS[component.kind].values()
                fitting = [other.name for other in others if provided.issuperset(other.needs)]
                has = f"the env's are {task.action_space}" if need.endswith("actions") else "this run has none"
                way_out = f" Choose from: {', '.join(fitting)}." if fitting else ""
                yield f"{choice} needs {need}, but {has}.{way_out}"
            for key, need in settings.needs().items():
                if need not in provided:
                    yield f"{dotted(at, key).replace('.name=', '=')} needs {need}, but this run has none."

    def stored_steps(self, config: Config) -> dict[str, int]:
        sizes = config.n_envs, config.total_timesteps
        return {dotted(c.at, key): n for c in self.chosen for key, n in c.settings.stored_steps(*sizes).items()}


def _machine_problems(config: Config, task: Task, stored: dict[str, int]) -> Iterator[str]:
    step_bytes = n_bytes(task.observation_space) + n_bytes(task.action_space) + 16
    available = psutil.virtual_memory().total
    for key, steps in stored.items():
        if steps * step_bytes > 0.8 * available:
            yield (
                f"{key} would keep {steps:,} steps in {steps * step_bytes / 2**30:,.1f} GiB, but this machine has "
                f"{available / 2**30:.1f} GiB. Lower {key}, n_envs or the size of the observations."
            )
    yield from device_problems(config.device)


def device_problems(device: str) -> Iterator[str]:
    if device.startswith("cuda"):
        import torch

        if (torch.device(device).index or 0) >= torch.cuda.device_count():
            yield f"device={device}, but torch finds {torch.cuda.device_count()} CUDA devices. Use device=cpu."


def validate(values: Mapping[str, Any], for_training: bool = True) -> Checked:
    """Check composed values, and fill in every default. Plugins must have been loaded."""
    validation = _Validation(values)
    config, validation.problems = check(Config, values, _root_defaults(), "", validation.keys)
    assert config is not None, "the defaults are valid"
    if for_training and config.eval.validation_seed == config.eval.seed:
        validation.problems.append(f"eval.validation_seed and eval.seed are both {config.eval.seed}. Change either.")
    sections = {}
    for group in GROUPS:
        section = values.get(group)
        name: Any = section.get("name") if isinstance(section, Mapping) else None
        complete = validation.component(group, name, group, section, group)
        sections[group] = complete if complete is None else {"name": name, **complete}
    task, stored = validation.task(sections["env"]), validation.stored_steps(config)
    if task and sections["algo"] is not None:
        validation.problems += validation.unmet_needs(task)
    if task and for_training:
        validation.problems += _machine_problems(config, task, stored)
        validation.problems += [m for chosen in validation.chosen for m in chosen.settings.mismatches(task, chosen.at)]
    if validation.problems:
        raise ConfigError(*dict.fromkeys(validation.problems))
    assert task is not None
    simulated, config = (
        any(chosen.settings.simulates() for chosen in validation.chosen),
        config.model_copy(update=sections),
    )
    if simulated and config.condition:
        config.condition = config.condition.removesuffix(SIMULATED) + SIMULATED
    return Checked(config, task, max(stored.values(), default=config.n_envs), simulated, validation.chosen)
