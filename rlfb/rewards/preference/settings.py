"""The schema of `reward=preference`. Defaults and their meanings are in `conf/reward/preference.yaml`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rlfb import registry
from rlfb.data.spaces import has_image
from rlfb.protocols import RESETTABLE_CRITICS, REWARD_LEARNER
from rlfb.registry import DemonstrationSettings, FullPath, Part, Settings, around
from rlfb.rewards.preference.schedule import Schedule, Shape, round_sizes

Fraction = Annotated[float, Field(gt=0, le=1)]
ARCHITECTURE = ("net", "net_kwargs", "inputs", "ensemble_size", "hidden_sizes", "squash")
DEPENDENT = {
    "crop_shares": "n_crops",
    "unlabelled_ratio": "pseudo_label_confidence",
    "novelty_neighbour": "updates_after_reset",
    "uncertainty_bonus": "uncertainty_decay",
}
"""Settings that turn a piece on, each with one that has no effect without it."""


class ModelSettings(Settings):
    """The reward model and its training, in a run or offline."""

    net: str
    net_kwargs: dict[str, Any]
    inputs: Annotated[list[Literal["obs", "action", "next_obs"]], Field(min_length=1)]
    ensemble_size: PositiveInt
    hidden_sizes: list[PositiveInt]
    squash: bool
    normalize: bool
    loss: str
    loss_kwargs: dict[str, Any]
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    min_updates: NonNegativeInt
    anneal: bool
    stop_accuracy: Fraction | None
    sparsity: NonNegativeFloat
    crop_shares: tuple[Fraction, Fraction] | None
    n_crops: Annotated[int, Field(ge=1, le=1000)]

    @staticmethod
    def defaults() -> dict[str, Any]:
        values = registry.get("reward", "preference").defaults
        return {key: values[key] for key in ModelSettings.model_fields}

    def parts(self) -> list[Part]:
        kinds = [kind for kind in ("teacher", "fragmenter", "query", "net", "loss") if hasattr(self, kind)]
        return [Part(kind, getattr(self, kind), kind, f"{kind}_kwargs") for kind in kinds]

    def conflicts(self, at: str) -> Iterator[str]:
        if self.net == "features" and ("next_obs" in self.inputs or "obs" not in self.inputs):
            yield f"{at}.net=features reads obs and cannot read next_obs. Set {at}.inputs=[obs]."
        if self.crop_shares and self.crop_shares[0] > self.crop_shares[1]:
            yield f"{at}.crop_shares={list(self.crop_shares)} must have the shortest share first."

    def search_space(self) -> dict[str, str]:
        return {
            "learning_rate": around(self.learning_rate, 10),
            "epochs": around(self.epochs, 3),
            "weight_decay": "choice(0.0, 0.01, 0.1, 1.0)",
        }

    def model_spec(self, spaces: dict[str, Any], encoder: Any, teacher: str | None) -> dict[str, Any]:
        """What `RewardModel` is built from."""
        return (
            spaces
            | self.model_dump(include=set(ARCHITECTURE))
            | {"encoder": encoder and encoder.spec, "teacher": teacher}
        )


class PreferenceSettings(ModelSettings, DemonstrationSettings):
    n_queries: NonNegativeInt
    labels: FullPath | None
    n_demonstration_pairs: PositiveInt
    n_rounds: Annotated[int, Field(ge=1, le=100_000)]
    initial_fraction: Fraction
    schedule: Shape
    first_round_step: PositiveInt
    last_round_at: Fraction
    window: PositiveInt
    fragment_length: PositiveInt
    teacher: str
    teacher_kwargs: dict[str, Any]
    fragmenter: str
    fragmenter_kwargs: dict[str, Any]
    query: str
    query_kwargs: dict[str, Any]
    initial_epoch_multiplier: PositiveInt
    min_candidates: Annotated[int, Field(ge=0, le=100_000)]
    refit: bool
    unlabelled_ratio: Annotated[int, Field(ge=0, le=100)]
    pseudo_label_confidence: Annotated[float, Field(ge=0.5, le=1)]
    novelty_neighbour: PositiveInt | None
    updates_after_reset: NonNegativeInt
    uncertainty_bonus: NonNegativeFloat
    uncertainty_decay: Annotated[float, Field(ge=0, lt=1)]

    def parts(self) -> list[Part]:
        """With no queries there is no teacher, and so no need for the true reward."""
        return [part for part in super().parts() if self.n_queries or part.kind != "teacher"]

    def needs(self) -> dict[str, str]:
        novelty = {"novelty_neighbour": RESETTABLE_CRITICS} if self.novelty_neighbour else {}
        return {"name=preference": REWARD_LEARNER} | novelty

    def mismatches(self, task: Any, at: str) -> Iterator[str]:
        if self.novelty_neighbour and has_image(task.observation_space):
            yield f"{at}.novelty_neighbour measures distances between vectors, but this env has images. Set it to null."

    def stored_steps(self, n_envs: int, total_timesteps: int) -> dict[str, int]:
        return {"window": max(min(self.window, total_timesteps), self.fragment_length * n_envs)}

    def conflicts(self, at: str) -> Iterator[str]:
        if not self.n_queries and not self.labels and not self.demonstrations:
            yield f"{at}.n_queries=0 leaves nothing to learn from. Raise it, or set {at}.labels or {at}.demonstrations."
        if self.query == "disagreement" and self.ensemble_size < 2:
            yield (
                f"{at}.query=disagreement needs at least 2 reward models, but {at}.ensemble_size=1. "
                f"Set {at}.ensemble_size=3 or {at}.query=uniform."
            )
        if self.uncertainty_bonus and self.ensemble_size < 2:
            yield f"{at}.uncertainty_bonus needs at least 2 reward models. Set {at}.ensemble_size=3, or the bonus to 0."
        yield from super().conflicts(at)

    def search_space(self) -> dict[str, str]:
        """Not `n_queries`: that is the budget."""
        return super().search_space() | {
            "fragment_length": around(self.fragment_length, 2),
            "n_rounds": around(self.n_rounds, 2),
            "initial_fraction": "interval(0.05, 0.5)",
            "schedule": "choice(constant, hyperbolic, inverse_quadratic)",
            "last_round_at": "interval(0.3, 0.9)",
            **({"query": "choice(uniform, disagreement)"} if self.ensemble_size > 1 else {}),
        }

    def unused(self, task: Any) -> dict[str, str]:
        later = ("initial_fraction", "schedule", "last_round_at")
        unused = {} if self.demonstrations else {"n_demonstration_pairs": "there are no demonstrations"}
        for switch, key in DEPENDENT.items():
            unused |= {} if getattr(self, switch) else {key: f"{switch} is off"}
        if not self.n_queries:
            cutting = () if self.demonstrations else ("window", "fragment_length", "fragmenter")
            asking = ("n_rounds", "query", "query_kwargs", "min_candidates", "teacher_kwargs")
            return unused | dict.fromkeys((*later, *cutting, *asking), "there are no queries")
        return unused | (dict.fromkeys(later, "there is only one round") if self.n_rounds == 1 else {})

    def plan(self, total_timesteps: int, n_envs: int) -> Schedule:
        """The first round waits for whole clips, but a short run does not spend over a quarter of its steps on that."""
        first = max(min(self.first_round_step, total_timesteps // 4), self.fragment_length * n_envs)
        first = min(first, total_timesteps)
        last = max(first, int(self.last_round_at * total_timesteps)) if self.n_rounds > 1 else first
        return Schedule(round_sizes(self.n_queries, self.n_rounds, self.initial_fraction, self.schedule), first, last)
