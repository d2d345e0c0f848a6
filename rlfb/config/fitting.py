"""The settings of `rlfb fit-reward`. Defaults and their meanings are in `conf/fit_reward.yaml`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from omegaconf import OmegaConf
from pydantic import Field, PositiveFloat

from rlfb import registry
from rlfb.config.checking import check, plain
from rlfb.config.resolve import is_file_name, parse, read_choice_file
from rlfb.config.schema import Seed, Threads
from rlfb.config.validate import device_problems
from rlfb.data.nested import merged, unflatten
from rlfb.errors import ConfigError
from rlfb.registry import Settings
from rlfb.rewards.preference.settings import ModelSettings

PUBLISHED = {
    "study": {"worth": 1.0},
    "reward": {
        "net": "dropout_mlp",
        "hidden_sizes": [256, 256, 256],
        "ensemble_size": 1,
        "normalize": False,
        "epochs": 200,
        "batch_size": 1,
        "learning_rate": 3e-4,
    },
}
"""How the navigation study's authors fitted their models."""


class StudySettings(Settings):
    left_out: list[int]
    worth: PositiveFloat


class FitConfig(Settings):
    seed: Seed
    folds: Annotated[int, Field(ge=0, le=1000)]
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]
    threads: Threads
    plugins: list[str]
    study: StudySettings
    reward: ModelSettings


def typed_values(overrides: Sequence[str]) -> dict[str, Any]:
    parsed = parse(overrides)
    if sweeps := [o.input_line for o in parsed if o.is_sweep_override()]:
        raise ConfigError(f"{sweeps[0]} has several values. Write a [list] if it is one, or choice(...) to search.")
    values = unflatten({o.key_or_group: o.value() for o in parsed})
    name = str(values.pop("hyperparams", "default"))
    if name in ("default", "original"):
        return merged(PUBLISHED if name == "original" else {}, values)
    if not is_file_name(name):
        raise ConfigError(f"hyperparams={name} does not exist. Choose default, original or a .yaml file.")
    return merged(plain(read_choice_file("hyperparams", name)), values)


def fit_config(values: Mapping[str, Any], architecture: Mapping[str, Any]) -> FitConfig:
    defaults = plain(OmegaConf.load(registry.CONF_DIR / "fit_reward.yaml"))
    defaults["reward"] = ModelSettings.defaults() | dict(architecture)
    config, problems = check(FitConfig, values, defaults, "", [f"reward.{key}" for key in ModelSettings.model_fields])
    assert config is not None, "the defaults are valid"
    registry.load_plugins(config.plugins)
    for kind, name, _, key in config.reward.parts():
        component = registry.get(kind, name)
        problems += check(component.schema, getattr(config.reward, key), component.defaults, f"reward.{key}", [])[1]
    problems += [*config.reward.conflicts("reward"), *device_problems(config.device)]
    problems += ["folds=1 would leave nothing to fit to. Use 0, or at least 2."] * (config.folds == 1)
    if problems:
        raise ConfigError(*problems)
    return config
