"""The settings of `algo=ppo`, and what they declare for validation."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from rlfb import registry
from rlfb.algos.actor_critic import ActorCriticSettings
from rlfb.algos.base import GAMMAS, Share
from rlfb.errors import suggest
from rlfb.policies.vpt.actor import ENCODER, HEADS, TRANSFORMER, reaches
from rlfb.protocols import AUXILIARY_LOSSES, FROZEN_FEATURES, LOG_PROBABILITIES, RESETTABLE_CRITICS, REWARD_LEARNER
from rlfb.registry import around

_VPT_LAYERS = (ENCODER, TRANSFORMER, *HEADS)


class PPOSettings(ActorCriticSettings):
    n_steps: PositiveInt
    n_epochs: PositiveInt
    gamma: Share
    gae_lambda: Share
    clip_range: PositiveFloat
    clip_schedule: Literal["constant", "linear"]
    clip_value: bool
    bootstrap_time_limit: bool
    adam_epsilon: PositiveFloat
    normalize_advantage: bool
    normalize_value: bool
    ent_coef: NonNegativeFloat
    vf_coef: NonNegativeFloat
    target_kl: PositiveFloat | None
    kl_coef: NonNegativeFloat
    trainable: list[str] | None
    sequence_length: PositiveInt | None

    has_lstm: ClassVar[bool] = False

    def provides(self) -> set[str]:
        has_frozen_encoder = self.policy == "vpt" and not reaches(self.trainable, ENCODER)
        offers = {FROZEN_FEATURES: has_frozen_encoder, LOG_PROBABILITIES: self.policy in ("standard", "cnn", "mlp")}
        offers[RESETTABLE_CRITICS] = self.policy == "standard"
        return {REWARD_LEARNER, AUXILIARY_LOSSES, *filter(offers.get, offers)}

    def stored_steps(self, n_envs: int, total_timesteps: int) -> dict[str, int]:
        return {"n_steps": self.n_steps * n_envs}

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {
            "n_steps": around(self.n_steps, 4),
            "n_epochs": around(self.n_epochs, 2),
            "gamma": GAMMAS,
            "gae_lambda": "interval(0.8, 1.0)",
            "clip_range": "interval(0.1, 0.4)",
            "ent_coef": "choice(0.0, 0.001, 0.01, 0.03)",
            **({"kl_coef": around(self.kl_coef, 10)} if self.kl_coef else {}),
        }

    def conflicts(self, at: str) -> Iterator[str]:
        yield from super().conflicts(at)
        if self.trainable is not None and self.policy != "vpt":
            yield f"{at}.trainable has no effect with {at}.policy={self.policy}. Set it to null."
        if self.trainable == []:
            yield f"{at}.trainable is empty, so nothing would train. Choose from: {', '.join(_VPT_LAYERS)}."
        for layer in self.trainable or ():
            if not reaches(_VPT_LAYERS, layer):
                yield f"{at}.trainable: {layer} is not a layer of VPT. {suggest(layer, _VPT_LAYERS)}"
        policy = registry.COMPONENTS["policy"].get(self.policy)
        if policy and ("lstm_hidden_size" in policy.schema.model_fields) != self.has_lstm:
            has, algo = ("no", "ppo") if self.has_lstm else ("an", "recurrent_ppo")
            yield f"{at}.policy={self.policy} has {has} LSTM. Choose another, or {at}={algo}."
        trains_trunk = any(reaches(self.trainable, part) for part in (ENCODER, TRANSFORMER))
        if self.sequence_length and not (trains_trunk or getattr(self.policy_class(), "trains_trunk", False)):
            yield f"{at}.sequence_length has no effect unless layers with a memory train. Set it to null."
