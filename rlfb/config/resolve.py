"""From overrides to a composed config, for the command line, each job of a sweep and `rlfb.train` alike.

A defaults list cannot pick an algorithm from the env, or values from `env.id`. So this loader reads the choices
first, finds their preset, and lets Hydra compose group < preset < hyperparams < experiment < user.
"""

import json
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import JobStatus, run_job
from hydra.errors import HydraException
from hydra.types import RunMode, TaskFunction
from hydra.version import setbase
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from rlfb import registry
from rlfb.config import presets
from rlfb.config.checking import plain
from rlfb.config.hydra_private import context_of, outcome_of
from rlfb.config.schema import GROUPS
from rlfb.config.tasks import build_task, forget_tasks
from rlfb.data.guarded import check_size, check_yaml, reading
from rlfb.data.nested import flatten
from rlfb.errors import ConfigError, suggest

CHOICES = (*GROUPS, "hyperparams", "experiment")
MAX_FILE_BYTES, MAX_REPEATED = 2**20, 10_000
DEFAULT_TRIALS = 20
_DEFAULT_CHOICES = {"env": "gym", "reward": "env"}


OmegaConf.register_new_resolver("rlfb.token", lambda: secrets.token_hex(2), use_cache=True, replace=True)


def parse(overrides: Sequence[str]) -> list[Override]:
    parser, parsed = OverridesParser.create(), []
    for override in overrides:
        try:
            parsed.append(parser.parse_override(override))
        except HydraException as error:
            hint = "Write key=value; a value with spaces or special characters goes in quotes: 'key=\"a b\"'."
            reason = str(error).partition("while evaluating")[2].partition("': ")[2].partition("\n")[0]
            hint = reason or hint  # from one of Hydra's functions, such as interval
            if os.path.isfile(f"{override}/run.json"):  # noqa: PTH113 (it must not raise for any text)
                hint = f"To carry on that run, write resume={override}."
            raise ConfigError(f"Cannot read the override {override!r}. {hint}") from error
    return parsed


def values_of(config: DictConfig) -> dict[str, Any]:
    """A composed config as plain values, without Hydra's own."""
    try:
        return plain(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]), resolve=True)
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from error


def is_file_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def as_override(value: Any) -> str:
    """The text that Hydra's grammar reads as this value."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{as_override(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_override, value)) + "]"
    if isinstance(value, str):
        is_bare = re.fullmatch(r"[\w/.-]+", value, re.ASCII) and parse([f"key={value}"])[0].value() == value
        return value if is_bare else QuotedString(value, Quote.single).with_quotes()
    return json.dumps(value)


def read_choice_file(group: str, name: str) -> DictConfig:
    with reading(f"{group}={name}", ConfigError):
        check_size(path := Path(name).expanduser(), MAX_FILE_BYTES)
        check_yaml(path.read_bytes(), MAX_REPEATED)
        node = OmegaConf.load(path)
    if not isinstance(node, DictConfig) or not node:
        raise ConfigError(f"{group}={name} must hold keys and values, but is empty or a list.")
    return node


def read_search(name: str, loader: ConfigLoaderImpl) -> dict[str, Any]:
    """The sweeper's settings in the file that `search=` names."""
    if is_file_name(name):
        values = plain(read_choice_file("search", name))
    elif found := loader.repository.load_config(f"search/{name}"):
        values = plain(found.config)
    else:
        raise ConfigError(f"search={name} does not exist. {suggest(name, loader.get_group_options('search'))}")
    return {"n_trials": DEFAULT_TRIALS, **values}


def make_hydra(config_dir: str | Path | None = None) -> Hydra:
    """A Hydra whose configs are resolved; `config_dir` is a user's own folder of config groups."""
    setbase("1.3")
    forget_tasks()
    search_path = create_config_search_path(f"file://{registry.CONF_DIR}")
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise ConfigError(f"The config folder {config_dir} does not exist.")
        search_path.prepend("command-line", f"file://{Path(config_dir).resolve()}", anchor="schema")
    return Hydra("rlfb", ResolvingLoader(search_path))


def call_as_job(function: TaskFunction, config: DictConfig, loader: ConfigLoader, in_sweep: bool) -> Any:
    """Call the function as Hydra does, with its folder made and `HydraConfig` set. Errors are raised unannounced."""
    folder, subfolder = ("hydra.sweep.dir", "hydra.sweep.subdir") if in_sweep else ("hydra.run.dir", None)
    job = run_job(function, config, folder, subfolder, context_of(loader, config), configure_logging=False)
    if job.status == JobStatus.FAILED:
        raise outcome_of(job)
    return job.return_value


class ResolvingLoader(ConfigLoaderImpl):
    def load_configuration(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, *args: Any, **kwargs: Any
    ) -> DictConfig:
        # Sent to a job, this loader would read presets from its own stale copy of Hydra's config store.
        self.repository.initialize_sources(self.config_search_path)
        parsed = parse(overrides)
        if run_mode == RunMode.RUN and (searches := [o.input_line for o in parsed if o.key_or_group == "search"]):
            raise ConfigError(f"{searches[0]} runs many jobs. Add -m.")
        if run_mode == RunMode.RUN and (sweeps := [o.input_line for o in parsed if o.is_sweep_override()]):
            raise ConfigError(f"{sweeps[0]} has several values. Add -m to run one job for each, or write a [list].")
        try:
            fixed = [o for o in parsed if not o.is_sweep_override() or o.is_hydra_override()]
            config = _Resolution(self, fixed).compose(run_mode)
        except (HydraException, OmegaConfBaseException, YAMLError, OSError, UnicodeError) as error:
            raise ConfigError(
                "\n".join(str(e).partition("\nConfig search path")[0].strip() for e in (error, error.__cause__) if e)
            ) from error
        config.hydra.overrides.task = [
            o.input_line for o in parsed if not o.is_hydra_override() and o.key_or_group != "search"
        ]
        return config


def _for_hydra(override: Override) -> str:
    """Any of the sweeper's keys may be set, since it refuses unknown ones itself, and with a suggestion."""
    key, _, text = str(override.input_line).lstrip("+").partition("=")
    if key == "hydra.sweeper.sampler" and isinstance(override.value(), str):
        return f"hydra/sweeper/sampler={text}"
    if key.startswith("hydra.sweeper.params.") and override.is_sweep_override():
        return f"++{key}={as_override(text)}"
    return f"++{key}={text}" if key.startswith("hydra.sweeper.") else str(override.input_line)


def _plugin_names(given: Any) -> list[str]:
    """With absolute paths, so that the run's config works from any folder."""
    names = [str(name) for name in (given if isinstance(given, list) else [given])]
    return [str(Path(name).expanduser().resolve()) if name.endswith(".py") else name for name in names]


class _Resolution:
    def __init__(self, loader: ConfigLoaderImpl, overrides: list[Override]) -> None:
        self.loader, self.store = loader, ConfigStore.instance()
        self.hydra = [_for_hydra(o) for o in overrides if o.is_hydra_override()]
        self.search = [str(o.value()) for o in overrides if o.key_or_group == "search" and o.value() is not None]
        self.choices = {
            o.key_or_group: str(o.value()) for o in overrides if o.key_or_group in CHOICES and o.value() is not None
        }
        self.plugins = [o.value() for o in overrides if o.key_or_group == "plugins"]
        # Every key may be set, with or without `+`: validation refuses the unknown ones, all together.
        self.values = [
            str(o.input_line) if o.is_delete() else f"++{str(o.input_line).lstrip('+')}"
            for o in overrides
            if not o.is_hydra_override() and o.key_or_group not in (*CHOICES, "plugins", "search")
        ]
        self.hyperparams_name = self.choices.get("hyperparams")

    def _compose(self, choices: dict[str, str], values: list[str], preset: dict[str, Any]) -> DictConfig:
        self.store.store("resolved", preset, "preset", "_global_")
        overrides = [*(f"{group}='{name}'" for group, name in choices.items()), *values, *self.hydra]
        return ConfigLoaderImpl.load_configuration(self.loader, "config", overrides, RunMode.RUN)

    def _load_plugins(self) -> list[str]:
        """Import them before composing, so that what they register can be chosen without a config file."""
        experiment = self.loader.repository.load_config(f"experiment/{self.choices.get('experiment')}")
        given = self.plugins[-1] if self.plugins else plain(experiment.config).get("plugins", []) if experiment else []
        plugins = _plugin_names(given)
        registry.load_plugins(plugins)
        for group in GROUPS:
            for name in registry.COMPONENTS[group].keys() - set(self.loader.get_group_options(group)):
                self.store.store(name, {"name": name}, group)
        return plugins

    def _check_choices(self) -> None:
        if is_file_name(name := self.choices.get("hyperparams", "")):
            self.store.store("file", read_choice_file("hyperparams", name), "hyperparams")
            self.choices["hyperparams"] = "file"
        options = {group: self.loader.get_group_options(group) for group in self.choices}
        unknown = [
            f"{group}={name} does not exist. {suggest(name, options[group])}"
            + f" For a Gymnasium env, write env=gym env.id={name}." * (group == "env" and "-v" in name)
            for group, name in self.choices.items()
            if not self.loader.repository.config_exists(f"{group}/{name}")
        ]
        if unknown:
            raise ConfigError(*unknown)

    def _facts(self, probe: DictConfig) -> presets.Facts:
        """If the env cannot be made, its facts are missing, and validation will say why."""
        env, reward = plain(probe.env, resolve=True), plain(probe.reward)
        facts = {"env": [env["name"]], "reward": [reward["name"]]}
        if reward["name"] == "mix" and isinstance(weights := reward.get("weights"), dict):
            facts["reward"] += [name for name, weight in weights.items() if weight]
        for fact in presets.REWARD_FACTS:
            facts[fact] = [str(value) for key, value in flatten(reward).items() if key.rpartition(".")[2] == fact]
        facts |= {f"env.{key}": [str(env.get(key))] for key in presets.ENV_KEY_FACTS}
        facts["policy"] = [str(OmegaConf.select(probe, "algo.policy"))]
        with suppress(ConfigError, ValidationError):
            facts |= presets.task_facts(build_task(env))
        return facts

    def _with_own_task(self, probe: DictConfig, file: dict[str, Any]) -> DictConfig:
        """A hyperparams file can describe a whole run. Its env and reward are taken unless others are chosen."""
        own = {group: file[group] for group in _DEFAULT_CHOICES if isinstance(file.get(group), dict)}
        if not own:
            return probe
        chosen = {group: probe.hydra.runtime.choices[group] for group in _DEFAULT_CHOICES}
        for group, section in own.items():
            if group not in self.choices and chosen[group] == _DEFAULT_CHOICES[group] and "name" in section:
                chosen[group] = self.choices[group] = str(section["name"])
        self._check_choices()
        return self._with_experiment(self.choices, presets.combine([own], chosen))

    def compose(self, run_mode: RunMode) -> DictConfig:
        plugins = self._load_plugins()
        self._check_choices()
        if run_mode == RunMode.MULTIRUN:
            # Only Hydra's own settings matter; each job is resolved later.
            preset = {"hydra": {"sweeper": read_search(self.search[-1], self.loader)}} if self.search else {}
            return self._compose(self.choices, [], preset)

        probe = self._with_experiment(self.choices, {})
        for group in GROUPS:
            if not isinstance(probe.get(group, DictConfig({})), DictConfig):
                raise ConfigError(f"In a config file, {group} must hold settings, such as `{group}: {{name: ...}}`.")
        if "experiment" in probe:
            raise ConfigError(
                f"experiment={self.choices['experiment']} must begin with the line `# @package _global_`."
            )
        chosen = probe.hydra.runtime.choices
        name = self.hyperparams_name or chosen.hyperparams
        files = [presets.shipped("default", plain(OmegaConf.load(registry.CONF_DIR / "hyperparams" / "default.yaml")))]
        if chosen.hyperparams != "default" and "hyperparams" in probe:
            files.append(presets.shipped(chosen.hyperparams, plain(probe.hyperparams)))
        probe = self._with_own_task(probe, files[-1])
        chosen, facts = probe.hydra.runtime.choices, self._facts(probe)

        def layers() -> list[dict[str, Any]]:
            return [layer for file in files for layer in presets.matching(file, facts)]

        # One preset can choose the scenario to suit the reward, and others go by the scenario.
        if scenario := flatten(presets.combine(layers(), {})).get("env.scenario"):
            unless_typed = self._with_experiment(self.choices, {"env": {"scenario": scenario}})
            facts["env.scenario"] = [str(unless_typed.env.scenario)]
        algo = chosen.algo or presets.preferred_algo(layers())
        if not chosen.algo and "backend" not in facts and "algo" in probe:
            # Without the env there is no telling, so validation should judge these keys by the algorithm they suit.
            suits = {c.name: len(c.defaults.keys() & probe.algo) for c in registry.COMPONENTS["algo"].values()}
            algo = max([algo, *suits], key=lambda name: suits.get(name, 0))
        facts["algo"] = [probe.algo.name if chosen.algo else algo]
        if "backend" in facts and files[-1].get("presets") and not any(presets.matching(files[-1], facts)):
            raise ConfigError(
                f"hyperparams={name} has no values for env={chosen.env} algo={algo} reward={chosen.reward}."
            )
        preset = presets.combine(layers(), {group: facts[group][0] for group in GROUPS})
        # What a search has tuned wins over the experiment that it was tuned for.
        tuned = presets.tuned(files[-1], flatten(preset))
        self.values = [*(f"++{key}={as_override(value)}" for key, value in tuned.items()), *self.values]
        config = self._with_experiment(self.choices | {"algo": algo}, preset)
        plugins = plugins or _plugin_names(plain(OmegaConf.masked_copy(config, "plugins")).get("plugins", []))
        with open_dict(config):
            config.hyperparams, config.experiment, config.plugins = name, chosen.experiment, plugins
        return config

    def _with_experiment(self, choices: dict[str, str], preset: dict[str, Any]) -> DictConfig:
        """Compose, but where the user chose another component than the experiment, drop its values for that one."""
        config = self._compose(choices, self.values, preset)
        if "experiment" in choices and (changed := self.choices.keys() & GROUPS):
            own = self._compose({"experiment": choices["experiment"]}, [], {}).hydra.runtime.choices
            final = {
                group: name
                for group, name in config.hydra.runtime.choices.items()
                if group in (*GROUPS, "hyperparams") and name
            }
            for group in changed:
                if own[group] not in (None, choices[group]):
                    config[group] = self._compose(final, self.values, preset)[group]
        return config
