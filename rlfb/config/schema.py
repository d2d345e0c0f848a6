"""The settings of a run as a whole. Defaults and their meanings are in `conf/config.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from rlfb.registry import Settings, Text

GROUPS = ("env", "algo", "reward")
AUTO_EPISODES = 100
Seed = Annotated[int, Field(ge=0, lt=2**32)]
EvalSeed = Annotated[int, Field(ge=0, lt=2**10)]
Threads = Annotated[int, Field(ge=1, le=1024)]
Episodes = Annotated[int, Field(ge=1, le=2**20)]


class EvalSettings(Settings):
    n_episodes: Episodes | Literal["auto"]
    auto_steps: PositiveInt
    n_episodes_during: Episodes
    every: PositiveInt | None
    n_envs: PositiveInt
    deterministic: bool
    max_steps: PositiveInt
    seed: EvalSeed
    validation_seed: EvalSeed | None = None

    @property
    def most_episodes(self) -> int:
        return AUTO_EPISODES if self.n_episodes == "auto" else self.n_episodes

    @property
    def n_shared(self) -> int:
        """How many episodes all of a run's evaluations have in common."""
        return min(self.most_episodes, self.n_episodes_during)


class CheckpointSettings(Settings):
    every: PositiveInt | None
    every_seconds: PositiveFloat
    keep: PositiveInt


class VideoSettings(Settings):
    n_episodes: Annotated[int, Field(ge=0, le=64)]
    every: PositiveInt | None
    max_steps: PositiveInt


class WandbSettings(Settings):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: Text
    entity: Text | None
    group: Text | None
    name: Text | None
    tags: list[Text]


class Config(Settings):
    """A checked configuration. The three groups are dicts, each with a `name` and that component's settings."""

    env: dict[str, Any]
    algo: dict[str, Any]
    reward: dict[str, Any]
    hyperparams: str
    experiment: str | None
    condition: Text | None
    seed: Seed
    total_timesteps: PositiveInt
    n_envs: Annotated[int, Field(ge=1, le=2**16)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    threads: Threads | Literal["auto"]
    workers: Annotated[int, Field(ge=0, le=1024)] | Literal["auto"] = "auto"
    plugins: list[str]
    log_every: PositiveInt | None
    eval: EvalSettings
    checkpoint: CheckpointSettings
    video: VideoSettings
    wandb: WandbSettings

    @property
    def eval_interval(self) -> int:
        return self.eval.every or max(self.total_timesteps // 10, 1)
