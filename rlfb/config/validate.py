"""Refusing a configuration before anything is built, with all of its problems at once."""

import shlex
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from omegaconf import OmegaConf
from pydantic import ValidationError

from rlfb import registry
from rlfb.config.checking import check, plain
from rlfb.config.resolve import as_override
from rlfb.config.schema import GROUPS, Config
from rlfb.config.tasks import build_task
from rlfb.data.folder import SIMULATED
from rlfb.data.memory import total_memory
from rlfb.data.nested import dotted, flatten
from rlfb.data.spaces import n_bytes
from rlfb.errors import ConfigError, suggest
from rlfb.protocols import REWARD_LEARNER, Task
from rlfb.registry import Component, Settings

MEMORY_SHARE = 0.8
"""Of this machine's memory: the most that the stored steps may take."""
OTHER_BYTES_PER_STEP = 16
"""Beside the observation and the action: rewards and flags."""


class Chosen(NamedTuple):
    at: str
    """The dotted path of its settings."""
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


def validate(values: Mapping[str, Any], for_training: bool = True) -> Checked:
    """Check composed values, and fill in every default. Plugins must have been loaded."""
    walk = _Walk(values)
    config, sections = walk.root(), {group: walk.group(group) for group in GROUPS}
    task, chosen, problems = walk.task(sections["env"]), walk.chosen, walk.problems
    sizes = config.n_envs, config.total_timesteps
    stored = {dotted(c.at, key): n for c in chosen for key, n in c.settings.stored_steps(*sizes).items()}
    if task and sections["algo"] is not None:  # without either, every need would look unmet
        problems += _unmet_needs(chosen, task, for_training)
    if for_training and config.eval.validation_seed == config.eval.seed:
        problems.append(f"eval.validation_seed and eval.seed are both {config.eval.seed}. Change either.")
    if for_training and task:
        problems += _machine_problems(config, task, stored)
        problems += [problem for c in chosen for problem in c.settings.mismatches(task, c.at)]
    if problems:
        raise ConfigError(*dict.fromkeys(problems))
    assert task is not None
    config = config.model_copy(update=sections)
    simulated = any(c.settings.simulates() for c in chosen)
    if simulated and config.condition:
        config.condition = config.condition.removesuffix(SIMULATED) + SIMULATED
    return Checked(config, task, max(stored.values(), default=config.n_envs), simulated, chosen)


@cache
def _root_defaults() -> dict[str, Any]:
    values = plain(OmegaConf.load(registry.CONF_DIR / "config.yaml"))
    chosen: dict[str, Any] = {"hyperparams": "default", "experiment": None} | {group: {} for group in GROUPS}
    return {key: value for key, value in values.items() if key not in ("defaults", "hydra")} | chosen


class _Walk:
    """Checks each section against its schema, and gathers the components and the problems on its way."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.problems: list[str] = []
        self.chosen: list[Chosen] = []
        self._values, self._known_keys = values, list(flatten(_root_defaults()))
        for group in GROUPS:
            if component := registry.COMPONENTS[group].get(self._name(group)):
                self._known_keys += [dotted(group, key) for key in component.schema.model_fields]

    def _name(self, group: str) -> Any:
        section = self._values.get(group)
        return section.get("name") if isinstance(section, Mapping) else None

    def root(self) -> Config:
        config, problems = check(Config, self._values, _root_defaults(), "", self._known_keys)
        assert config is not None, "the defaults are valid"
        self.problems += problems
        return config

    def group(self, group: str) -> dict[str, Any] | None:
        name = self._name(group)
        complete = self._component(group, name, group, self._values.get(group), group)
        return None if complete is None else {"name": name, **complete}

    def _component(self, kind: str, name: str, name_key: str, values: Any, at: str) -> dict[str, Any] | None:
        """Check a component and its parts. Returns its complete settings, or None if there is no making them."""
        known = registry.COMPONENTS[kind]
        if name not in known:
            self.problems.append(f"{name_key}={name} is not a registered {kind}. {suggest(str(name), known)}")
            return None
        if not isinstance(values, Mapping):
            self.problems.append(f"{at}={values!r} should be a dict of settings.")
            return None
        component, values = known[name], {key: value for key, value in values.items() if key != "name"}
        settings, problems = check(component.schema, values, component.defaults, at, self._known_keys)
        self.problems += problems
        if at == "reward" and values.keys() & {"teacher", "n_queries"} - component.schema.model_fields.keys():
            self.problems.append("To learn from a teacher's labels, choose reward=preference.")
        if settings is None:
            return None
        self.problems += settings.conflicts(at)
        self.chosen.append(Chosen(at, f"{name_key}={name}", component, settings))
        complete = settings.model_dump(mode="json")
        for part in settings.parts():
            own = complete.get(part.values_key, {})
            complete[part.values_key] = self._component(
                part.kind, part.name, dotted(at, part.name_key), own, dotted(at, part.values_key)
            )
        return complete

    def task(self, section: dict[str, Any] | None) -> Task | None:
        if section is None:
            return None
        try:
            task = build_task(section)
        except ConfigError as error:
            self.problems += error.args
            return None
        task.overrides = _as_typed(section)
        return task


def _as_typed(env: dict[str, Any]) -> str:
    """The overrides that give this `env` section, quoted for a shell."""
    defaults = registry.get("env", env["name"]).defaults
    changed = {f"env.{key}": value for key, value in env.items() if key != "name" and value != defaults.get(key)}
    return shlex.join(f"{key}={as_override(value)}" for key, value in ({"env": env["name"]} | changed).items())


def needs_of(component: Component, values: Mapping[str, Any] | None = None) -> set[str]:
    """What it needs with these values, or with its defaults; apart from what its parts need."""
    try:
        return {*component.needs, *component.settings(values or {}).needs().values()}
    except ValidationError:  # a setting has no default
        return set(component.needs)


def _unmet_needs(chosen: list[Chosen], task: Task, for_training: bool) -> Iterator[str]:
    provided = task.provides().union(*(c.settings.provides() for c in chosen))
    if not for_training:  # a stored clone opens, whichever reward it was given and ignored
        provided.add(REWARD_LEARNER)
    for at, choice, component, settings in chosen:
        for need in sorted(set(component.needs) - provided):
            others = registry.COMPONENTS[component.kind].values()
            fitting = [other.name for other in others if needs_of(other) <= provided]
            has = f"the env's are {task.action_space}" if need.endswith("actions") else "this run has none"
            way_out = f" Choose from: {', '.join(fitting)}." if fitting else ""
            yield f"{choice} needs {need}, but {has}.{way_out}"
        for key, need in settings.needs().items():
            if need not in provided:
                yield f"{dotted(at, key).replace('.name=', '=')} needs {need}, but this run has none."


def _machine_problems(config: Config, task: Task, stored: dict[str, int]) -> Iterator[str]:
    step_bytes = n_bytes(task.observation_space) + n_bytes(task.action_space) + OTHER_BYTES_PER_STEP
    available = total_memory()
    for key, steps in stored.items():
        if steps * step_bytes > MEMORY_SHARE * available:
            yield (
                f"{key} would keep {steps:,} steps in {steps * step_bytes / 2**30:,.1f} GiB, but this machine or "
                f"job has {available / 2**30:.1f} GiB. Lower {key}, n_envs or the size of the observations."
            )
    yield from device_problems(config.device)


def device_problems(device: str) -> Iterator[str]:
    if device.startswith("cuda"):
        import torch

        if (torch.device(device).index or 0) >= torch.cuda.device_count():
            yield f"device={device}, but torch finds {torch.cuda.device_count()} CUDA devices. Use device=cpu."
