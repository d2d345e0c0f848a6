"""The settings of `reward=gail` and `reward=airl`. Their meanings are in `conf/reward/gail.yaml`."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rlfb.data.demonstrations import Demonstrations, read_demonstrations
from rlfb.errors import RlfbError
from rlfb.protocols import Task
from rlfb.registry import DemonstrationSettings, Part, around
from rlfb.rewards.adversarial.formulas import Output

Input = Literal["obs", "action", "next_obs"]

_READ_BY = {"demonstrations", "n_episodes", "action_scale", "inputs"}
_checked: dict[tuple[Task, str], Demonstrations] = {}
"""What validation read last, until the run takes it."""


class AdversarialSettings(DemonstrationSettings):
    is_shaped: ClassVar[bool] = False

    inputs: Annotated[list[Input], Field(min_length=1)] | Literal["auto"]
    net: str
    net_kwargs: dict[str, Any]
    hidden_sizes: list[PositiveInt]
    first_round_step: NonNegativeInt
    round_steps: PositiveInt | None
    window: PositiveInt | None
    n_updates: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    gradient_penalty: NonNegativeFloat
    epsilon: NonNegativeFloat
    absorbing: bool
    expert_share: Annotated[float, Field(ge=0, lt=1)]

    def parts(self) -> list[Part]:
        return [Part("net", self.net, "net", "net_kwargs")]

    def stored_steps(self, n_envs: int, total_timesteps: int) -> dict[str, int]:
        return {"window": min(self.window, total_timesteps)} if self.window else {}

    def search_space(self) -> dict[str, str]:
        return {
            "learning_rate": around(self.learning_rate, 10),
            "n_updates": around(self.n_updates, 4),
            "batch_size": around(self.batch_size, 2),
            **({"gradient_penalty": around(self.gradient_penalty, 10)} if self.gradient_penalty else {}),
        }

    def conflicts(self, at: str) -> Iterator[str]:
        if self.net == "features":
            yield f"{at}.net=features cannot be used: demonstrations do not hold the policy's features."

    def mismatches(self, task: Task, at: str) -> Iterator[str]:
        if self.demonstrations is None:
            yield (
                f"{at}.demonstrations is not set. This trains an expert and records it as `demos`:\n"
                f"  rlfb train {task.overrides} hydra.run.dir=expert && rlfb record expert --demonstrations demos"
            )
            return
        _checked.clear()
        try:
            found = _checked[task, self.model_dump_json(include=_READ_BY)] = self.read(task)
        except RlfbError as error:
            yield str(error)
            return
        inputs, where = self.inputs_for(found), f"{at}.demonstrations={found.path}"
        if not found.has_actions and (self.is_shaped or "action" in inputs):
            yield f"{where} has no actions. Use reward=gail with {at}.inputs=auto."
        if found.steps_to_next_obs != 1 and (self.is_shaped or "next_obs" in inputs):
            has = f"those {found.steps_to_next_obs} steps on" if found.steps_to_next_obs else "none"
            yield f"{where} has no next observations, but {has}. Use reward=gail with {at}.inputs=[obs,action]."

    def read(self, task: Task) -> Demonstrations:
        assert self.demonstrations is not None
        if found := _checked.pop((task, self.model_dump_json(include=_READ_BY)), None):
            return found
        reads_actions = self.is_shaped or self.inputs == "auto" or "action" in self.inputs
        spaces = task.observation_space, task.action_space if reads_actions else None
        return read_demonstrations(
            self.demonstrations, *spaces, self.n_episodes, self.action_scale, task.max_episode_steps
        )

    def inputs_for(self, found: Demonstrations) -> list[str]:
        if self.inputs != "auto":
            return list(dict.fromkeys(self.inputs))
        return ["obs", "action" if found.has_actions else "next_obs"]


class GAILSettings(AdversarialSettings):
    output: Output

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {"output": "choice(softplus, logit, log_d)"}


class AIRLSettings(AdversarialSettings):
    is_shaped = True
    shaped: bool

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {"shaped": "choice(false, true)"}
