"""Named components, their typed settings, and the plugins that add more."""

import hashlib
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module, metadata, util
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, NamedTuple

from omegaconf import OmegaConf
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationInfo,
    create_model,
    field_validator,
)

from rlfb.data.demonstrations import ActionScale
from rlfb.errors import ConfigError, suggest

_PACKAGE = Path(__file__).parent
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
FullPath = Annotated[Text, Field(min_length=1), AfterValidator(lambda value: str(Path(value).expanduser().resolve()))]
"""Stored absolute, so that a run's config works from any folder."""


class Part(NamedTuple):
    """A component that another one's settings choose. Keys are relative to those settings."""

    kind: str
    name: str
    name_key: str
    values_key: str


class Settings(BaseModel):
    """A component's typed settings, and what they declare for validation."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        protected_namespaces=(),
        ser_json_inf_nan="constants",
    )

    @field_validator("*", mode="before")
    @classmethod
    def _numbers_are_not_flags(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (int, float):
            raise ValueError("should be a number")
        return value

    def parts(self) -> list[Part]:
        return []

    def needs(self) -> dict[str, str]:
        """Capabilities (see `rlfb.protocols`) that these values require, by the key that requires them."""
        return {}

    def provides(self) -> set[str]:
        return set()

    def conflicts(self, at: str) -> Iterable[str]:
        """Messages about values that cannot go together; `at` is the dotted path of these settings."""
        return ()

    def mismatches(self, task: Any, at: str) -> Iterable[str]:
        """Messages about files that are missing or do not fit the task. Asked only before training."""
        return ()

    def simulates(self) -> bool:
        """Whether a simulated person stands in for the one that the run's condition names."""
        return False

    def stored_steps(self, n_envs: int, total_timesteps: int) -> dict[str, int]:
        """Env steps that these values keep in memory, by the key that controls them."""
        return {}

    def search_space(self) -> dict[str, str]:
        """What `search=default` tunes, by key, in the syntax of Hydra's sweeps."""
        return {}

    def unused(self, task: Any) -> dict[str, str]:
        """Keys that have no effect with these values, each with the reason. A search over one is refused."""
        return {}

    def trusted_keys(self) -> list[str]:
        """Keys whose values make rlfb import code or send data; a stranger's run folder may not set them."""
        return []


class DemonstrationSettings(Settings):
    """The keys of every component that reads demonstrations."""

    demonstrations: FullPath | None
    n_episodes: PositiveInt | None
    action_scale: ActionScale


def around(value: float, factor: float, most: float = math.inf) -> str:
    """A search range on a log scale, from a positive value divided by `factor` to the value times it."""
    low, high = value / factor, min(value * factor, most)
    low, high = (math.ceil(low), int(high)) if isinstance(value, int) else (float(f"{end:.3g}") for end in (low, high))
    return f"tag(log, interval({low}, {high}))"


@dataclass
class Component:
    """A class or function under a name.

    Its parameters are its settings, or it takes one `settings` parameter annotated with a `Settings` class.
    A parameter called `context` receives what rlfb hands to components of its kind.
    """

    kind: str
    name: str
    target: str | Callable[..., Any]
    summary: str

    @cached_property
    def factory(self) -> Callable[..., Any]:
        return resolve_name(self.target) if isinstance(self.target, str) else self.target

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.factory, eval_str=True).parameters

    @cached_property
    def schema(self) -> type[Settings]:
        if "settings" in self._parameters:
            return self._parameters["settings"].annotation
        fields: dict[str, Any] = {
            name: (Any if p.annotation is p.empty else p.annotation, ... if p.default is p.empty else p.default)
            for name, p in self._parameters.items()
            if name != "context" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        return create_model(self.name, __base__=Settings, **fields)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(getattr(self.factory, "needs", ()))

    def search_space(self, settings: Settings) -> dict[str, str]:
        return settings.search_space() | dict(getattr(self.factory, "search_space", {}))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The values in the config file that ships for this component, or for the one that it subclasses."""
        lineage = [f"{cls.__module__}:{cls.__name__}" for cls in getattr(self.factory, "__mro__", ())]
        names = [self.name, *(c.name for c in COMPONENTS[self.kind].values() if c.target in lineage)]
        paths = [path for name in names if (path := CONF_DIR / self.kind / f"{name}.yaml").is_file()]
        values: Any = OmegaConf.to_container(OmegaConf.load(paths[0])) if paths else {}
        return {key: value for key, value in values.items() if key in self.schema.model_fields}

    def settings(self, values: Mapping[str, Any]) -> Settings:
        return self.schema.model_validate({**self.defaults, **{k: v for k, v in values.items() if k != "name"}})

    def build(self, values: Mapping[str, Any], context: Any = None) -> Any:
        settings = self.settings(values)
        arguments = {"settings": settings} if "settings" in self._parameters else dict(iter(settings))
        return self.factory(**arguments, **({"context": context} if "context" in self._parameters else {}))


# Built-in components are named here and imported on first use, so listing them does not import torch.
_PREFERENCE = "rewards.preference"
_BASALT = "envs.minecraft.game.tasks"
_BUILT_IN = {
    "env": {
        "gym": ("envs.gym:gym_task", "Any Gymnasium env, by env.id"),
        "atari": ("envs.atari:atari_task", "An Atari game, by env.id, with the usual preprocessing"),
        "doom_mywayhome": ("envs.doom.task:MyWayHome", "ViZDoom's 3D maze, with a goal or without reward"),
        "dmlab": ("envs.dmlab.task:DMLab", "DeepMind Lab's 3D levels; needs the engine, built from its source"),
        "ant": ("envs.ant.task:Ant", "The MuJoCo ant on a wide floor, with a camera for curiosity"),
        "dmc": ("envs.dmc:dmc_task", "A DeepMind Control task, by env.id, such as walker-walk"),
        "minerl_findcave": ("envs.minecraft.findcave:find_cave", "FindCave: in Minecraft, or in rlfb's voxel world"),
        "minerl_waterfall": (f"{_BASALT}:Waterfall", "MakeWaterfall in Minecraft; needs env.python"),
        "minerl_animalpen": (f"{_BASALT}:AnimalPen", "CreateVillageAnimalPen in Minecraft; needs env.python"),
        "minerl_buildhouse": (f"{_BASALT}:BuildHouse", "BuildVillageHouse in Minecraft; needs env.python"),
        "navigation": ("envs.navigation.task:Navigation", "A robot with a lidar crosses a room, past a person (2D)"),
        "tiles": ("envs.tiles.task:Tiles", "Uncover the red tiles of a 4x4 board, and few white ones"),
    },
    "algo": {
        "ppo": ("algos.ppo:PPO", "Proximal policy optimisation; any actions; standard and VPT policies"),
        "recurrent_ppo": ("algos.recurrent_ppo:RecurrentPPO", "PPO with an LSTM, trained on whole sequences"),
        "sac": ("algos.sac:SAC", "Soft actor-critic; continuous actions"),
        "td3": ("algos.td3:TD3", "Twin delayed DDPG; continuous actions"),
        "dqn": ("algos.dqn:DQN", "Deep Q-learning; discrete actions"),
        "bc": ("algos.bc:BC", "Behaviour cloning of demonstrations, a scripted player or another run's policy"),
    },
    "reward": {
        "env": ("rewards.env:EnvReward", "The env's own reward"),
        "preference": (f"{_PREFERENCE}.reward:PreferenceReward", "A reward learned from comparisons of clips"),
        "gail": ("rewards.adversarial.reward:GAIL", "Imitate demonstrations, against a discriminator"),
        "airl": ("rewards.adversarial.reward:AIRL", "The same, learning a reward that other runs can use"),
        "episodic_curiosity": ("rewards.curiosity.episodic:EpisodicCuriosity", "A bonus for hard-to-reach places"),
        "grid_oracle": ("rewards.curiosity.oracle:GridOracle", "1 for each new cell, from the true position"),
        "fixed": ("rewards.fixed:FixedReward", "A stored reward model that does not change"),
        "balanced": ("rewards.balanced:Balanced", "The env's reward, balanced against a condition's reward model"),
        "icm": ("rewards.curiosity.icm:ICM", "A bonus for steps whose outcome is mispredicted"),
        "rnd": ("rewards.curiosity.rnd:RND", "A bonus for unfamiliar observations (random network distillation)"),
        "none": ("rewards.none:NoReward", "Zero on every step: the control for a bonus"),
        "mix": ("rewards.mix:Mix", "A weighted sum of other rewards"),
    },
    "teacher": {
        "human": ("labelling.human:Human", "People, in a browser"),
        "pref_collect": ("labelling.pref_collect:PrefCollect", "People, through a pref-collect server"),
        "oracle": (f"{_PREFERENCE}.teachers:Oracle", "Simulated: prefers the higher true return"),
        "noisy": (f"{_PREFERENCE}.teachers:Noisy", "Simulated: errs more, the closer the true returns"),
        "mistake": (f"{_PREFERENCE}.teachers:Mistake", "Simulated: the oracle, with a tenth of its answers swapped"),
        "skip": (f"{_PREFERENCE}.teachers:Skip", "Simulated: skips pairs of clips that are both poor"),
        "equal": (f"{_PREFERENCE}.teachers:Equal", "Simulated: calls close pairs a tie"),
        "myopic": (f"{_PREFERENCE}.teachers:Myopic", "Simulated: weighs the end of a clip most"),
        "shuffled": (f"{_PREFERENCE}.teachers:Shuffled", "Simulated control: the oracle's answers, to the wrong pairs"),
    },
    "fragmenter": {
        "random": (f"{_PREFERENCE}.fragmenters:RandomFragmenter", "Clips from anywhere in recent episodes"),
        "episode_end": (f"{_PREFERENCE}.fragmenters:EndFragmenter", "The last steps of two different episodes"),
    },
    "query": {
        "uniform": (f"{_PREFERENCE}.queries:Uniform", "Ask about pairs as they are drawn"),
        "disagreement": (f"{_PREFERENCE}.queries:Disagreement", "Ask about pairs on which the ensemble disagrees"),
        "entropy": (f"{_PREFERENCE}.queries:Entropy", "Ask about pairs whose outcome the model thinks even"),
        "coverage": (f"{_PREFERENCE}.queries:Coverage", "Ask about pairs unlike those already labelled"),
    },
    "loss": {
        "bradley_terry": (f"{_PREFERENCE}.loss:BradleyTerry", "Cross-entropy on the difference of clip returns"),
        "lapse": (f"{_PREFERENCE}.loss:Lapse", "The same, allowing for a share of answers given at random"),
    },
    "net": {
        "standard": (f"{_PREFERENCE}.nets:StandardNet", "An MLP, with a small CNN for each image"),
        "quadratic": (f"{_PREFERENCE}.nets:QuadraticNet", "The same, reading the square of each number too"),
        "features": (f"{_PREFERENCE}.nets:FeatureNet", "An MLP on the features of the policy's frozen trunk"),
        "dropout_mlp": (f"{_PREFERENCE}.nets:DropoutNet", "The navigation study's MLP, with dropout"),
        "leaky_mlp": (f"{_PREFERENCE}.nets:LeakyNet", "B-Pref's MLP, with leaky ReLUs on unscaled inputs"),
        "di_engine": ("rewards.adversarial.nets:DIEngineNet", "DI-engine's discriminators, for vectors and for Atari"),
        "imitation_basic": (f"{_PREFERENCE}.imitation_nets:BasicNet", "imitation's BasicRewardNet"),
        "imitation_cnn": (f"{_PREFERENCE}.imitation_nets:CnnNet", "imitation's CnnRewardNet"),
    },
    "policy": {
        "standard": ("policies.standard:StandardActor", "Stable-Baselines3's MLP, CNN or multi-input actor-critic"),
        "lstm": ("policies.recurrent:RecurrentActor", "sb3-contrib's MLP, CNN or multi-input LSTM actor-critic"),
        "cnn": ("policies.baselines:CNNActor", "OpenAI Baselines': linear heads on the Nature CNN"),
        "mlp": ("policies.baselines:MLPActor", "OpenAI Baselines': two 64-64 tanh networks on the flat observation"),
        "lnlstm": ("policies.baselines:LayerNormActor", "OpenAI Baselines': linear heads on an LSTM with layer norms"),
        "board_lstm": ("policies.board:BoardActor", "The lstm policy, on the tile task's published board encoder"),
        "vpt": ("policies.vpt.actor:VPTActor", "OpenAI's VPT network"),
        "sac": ("policies.off_policy:SACActor", "The policy of algo=sac"),
        "td3": ("policies.off_policy:TD3Actor", "The policy of algo=td3"),
        "dqn": ("policies.off_policy:DQNActor", "The policy of algo=dqn"),
    },
}
COMPONENTS = {
    kind: {name: Component(kind, name, f"rlfb.{target}", summary) for name, (target, summary) in entries.items()}
    for kind, entries in _BUILT_IN.items()
}


def register[Factory: Callable[..., Any]](kind: str, name: str) -> Callable[[Factory], Factory]:
    """Decorate a class or function to make it selectable by `name`."""
    if kind not in COMPONENTS:
        raise ConfigError(f"There is no kind of component called {kind!r}. {suggest(kind, COMPONENTS)}")
    if name in _BUILT_IN[kind]:
        raise ConfigError(f"{kind}={name} is built in. Register yours under another name.")

    def add(factory: Factory) -> Factory:
        summary = inspect.cleandoc(factory.__doc__ or "").partition("\n")[0]
        COMPONENTS[kind][name] = Component(kind, name, factory, summary)
        return factory

    return add


def get(kind: str, name: str) -> Component:
    if name not in COMPONENTS[kind]:
        raise ConfigError(f"No {kind} is registered as {name!r}. {suggest(name, COMPONENTS[kind])}")
    return COMPONENTS[kind][name]


def build(kind: str, section: Mapping[str, Any], context: Any = None) -> Any:
    """Build the component that a config section names."""
    return get(kind, section["name"]).build(section, context)


def load_plugins(plugins: Iterable[str] = ()) -> None:
    """Import installed `rlfb.plugins` entry points, then these `.py` files and modules, each once."""
    for plugin in [*_entry_points(), *plugins]:
        try:
            if plugin.endswith(".py"):
                _import_file(Path(plugin).resolve())
            else:
                import_module(plugin)
        except Exception as error:
            raise ConfigError(f"The plugin {plugin} cannot be loaded: {type(error).__name__}: {error}") from error


@cache
def _entry_points() -> list[str]:
    return [entry.module for entry in metadata.entry_points(group="rlfb.plugins")]


@cache
def _import_file(path: Path) -> None:
    name = f"rlfb_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
