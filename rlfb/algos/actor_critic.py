"""The choice of policy that PPO and behaviour cloning share."""

from collections.abc import Iterator
from typing import Any

from pydantic import PositiveFloat

from rlfb import registry
from rlfb.algos.base import AlgoContext, AlgoSettings
from rlfb.errors import RlfbError, suggest
from rlfb.policies.actor import ActorCritic
from rlfb.policies.vpt.actions import BUTTONS
from rlfb.policies.vpt.actor import VPTActor
from rlfb.policies.vpt.files import read_architecture, read_weights
from rlfb.protocols import CONTINUOUS, MINERL_ACTIONS, Task

_VPT_ONLY = ("model", "weights", "keys")


class ActorCriticSettings(AlgoSettings):
    max_grad_norm: PositiveFloat
    policy: str
    log_std_init: float
    model: str | None
    weights: str | None
    keys: list[str] | None

    def needs(self) -> dict[str, str]:
        return {"policy=vpt": MINERL_ACTIONS} if self.policy == "vpt" else {}

    def conflicts(self, at: str) -> Iterator[str]:
        policies = [name for name in registry.COMPONENTS["policy"] if name not in ("sac", "td3", "dqn")]
        if self.policy not in policies:
            yield f"{at}.policy={self.policy} is not an actor-critic policy. {suggest(self.policy, policies)}"
        elif self.policy != "vpt":
            for key in _VPT_ONLY:
                if getattr(self, key) is not None:
                    yield f"{at}.{key} has no effect with {at}.policy={self.policy}. Set it to null, or choose vpt."
        elif self.model is None:
            yield f"{at}.policy=vpt needs {at}.model: a .model file, or voxel for the one that ships with rlfb."
        for key in self.keys or ():
            if key not in BUTTONS:
                yield f"{at}.keys: {key} is not a MineRL button. {suggest(key, BUTTONS)}"

    def policy_class(self) -> Any:
        return getattr(registry.COMPONENTS["policy"].get(self.policy), "factory", None)

    def mismatches(self, task: Task, at: str) -> Iterator[str]:
        yield from super().mismatches(task, at)
        shape = getattr(self.policy_class(), "observation_shape", None)
        if shape not in (None, task.observation_space.shape):
            yield f"{at}.policy={self.policy} reads {shape} numbers, but this env shows {task.observation_space}."
        misses_in = getattr(self.policy_class(), "misses_in", None)
        if wanted := misses_in and misses_in(task.observation_space):
            yield (
                f"{at}.policy={self.policy} reads {wanted}, but this env shows {task.observation_space}. "
                f"{at}.policy=standard reads anything."
            )

    def unused(self, task: Task) -> dict[str, str]:
        takes = registry.get("policy", self.policy).schema.model_fields
        ignored = [key for key in ("net_arch", "activation", "log_std_init") if key not in takes]
        unused = dict.fromkeys(ignored, f"the {self.policy} policy has no such setting")
        return unused | ({} if CONTINUOUS in task.provides() else {"log_std_init": "actions are not continuous"})

    def make_actor(self, context: AlgoContext) -> ActorCritic:
        spec: dict[str, Any] = {"name": self.policy}
        weights = None
        if self.policy != "vpt":
            takes = registry.get("policy", self.policy).schema.model_fields
            spec |= {key: value for key, value in self.model_dump().items() if key in takes}
        elif context.restored is None and self.model is not None:
            architecture = read_architecture(self.model)
            weights = read_weights(self.weights, architecture) if self.weights and not self.init else None
            spec |= {"architecture": architecture.model_dump(mode="json"), "keys": self.keys}
        actor = context.actor(spec, self)
        if not isinstance(actor, ActorCritic):
            raise RlfbError(f"algo.policy={self.policy} must be a subclass of rlfb.policies.actor.ActorCritic.")
        if weights is not None and isinstance(actor, VPTActor):
            actor.load_weights(weights)
        return actor
