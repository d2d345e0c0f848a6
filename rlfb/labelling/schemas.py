"""The bodies of the labelling API. Their descriptions are its OpenAPI documentation."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from rlfb.data.labels import MAX_NAME, MAX_NOTE, participant_name
from rlfb.labelling.desk import Side

Participant = Annotated[str, Field(max_length=MAX_NAME, pattern=r"^[^\x00-\x1f]*\S$"), AfterValidator(participant_name)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class About(_Body):
    kind: Literal["run", "study", "ranking"]
    instruction: str
    conditions: dict[str, str | None]
    """Each one's view, or null if it has no videos. Outside a study, there is one with an empty name."""
    fps: float
    """Env steps a second at which clips play."""


class QueueRequest(_Body):
    participant: Participant
    condition: str | None = None
    """Only pairs of this condition; by default, those that are next in the participant's order."""
    count: Annotated[int, Field(ge=1, le=20)] = 3


class ClipLinks(_Body):
    video: str | None
    trajectory: str


class Pair(_Body):
    id: int
    condition: str
    practice: bool
    left: ClipLinks
    right: ClipLinks
    """Sides are drawn for each participant. Show them as they are given."""
    choice: Side | None
    """The participant's answer, if they have given one."""


class Queue(_Body):
    pairs: list[Pair]
    """In order. In a run, they are kept from other participants until 30 seconds after the last call."""
    last: Pair | None
    """The one that the participant answered last."""
    answered: int
    total: int
    training: Literal["waiting", "running", "stopped"] | None
    """Null outside a run."""
    waiting_for: int
    """How many more answers training is waiting for."""


class AnswerBody(_Body):
    participant: Participant
    condition: str = ""
    choice: Side
    seconds: Annotated[float, Field(ge=0, le=1e7)] | None = None
    """From showing the pair to the answer."""
    note: Annotated[str, Field(max_length=MAX_NOTE)] = ""


class Trajectory(_Body):
    observations: dict[str, list[Any]]
    """By column, without images; one row more than there are actions."""
    actions: list[Any]
    trace: dict[str, Any] | None
    """The env's account of the episode up to the clip's end. For navigation: the scene, and the path as x, y, yaw."""


class Heldout(_Body):
    labels: int
    new: int
    accuracy: float
    """On so many new labels, of the model that had been fitted to so many earlier ones."""


class Doubt(_Body):
    pair: int
    chance: float
    """That the model gives the stored answer."""


class Review(_Body):
    env_steps: int
    total_steps: int
    rewards: list[float]
    """Learned ones, for the steps of the review's video."""
    heldout: list[Heldout]
    doubts: list[Doubt]
