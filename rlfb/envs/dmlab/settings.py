"""The schema of `env=dmlab`. Defaults and their meanings are in `conf/env/dmlab.yaml`."""

import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from rlfb.envs.dmlab import worker
from rlfb.envs.dmlab.published import FRAMES_PER_SECOND, SCENARIOS, ActionSet, Scenario, mixer_seed
from rlfb.envs.hosted.faults import Fault
from rlfb.envs.hosted.instance import Instance
from rlfb.envs.hosted.settings import HostedSettings, interpreter_problems
from rlfb.envs.noisy_tv import TVSettings
from rlfb.errors import suggest
from rlfb.registry import Text

HEIGHT, WIDTH, _ = worker.FRAME_SHAPE
HOW_TO_INSTALL = (
    "Build its wheel from github.com/google-deepmind/lab and pip install it, here or for another interpreter that "
    "you name with env.python. env=doom_mywayhome is a 3D maze that needs no building."
)
_MAZE_KEYS = ("maze_size", "room_count")
_OWN_OPTIONS = ("width", "height", "fps", "mixerSeed", "episodeLengthSeconds", "levelName")


class DMLabSettings(HostedSettings, TVSettings):
    scenario: Annotated[Text, Field(pattern=r"^[^\x00]+$")]
    action_set: ActionSet | None
    frame_size: tuple[Annotated[int, Field(ge=8, le=HEIGHT)], Annotated[int, Field(ge=8, le=WIDTH)]]
    frame_skip: PositiveInt
    episode_seconds: PositiveInt | None
    maze_size: Annotated[int, Field(ge=5)] | None
    room_count: PositiveInt | None
    end_on_respawn: bool
    options: dict[str, str | bool | int | float]
    cell_size: PositiveFloat
    renderer: Literal["software", "hardware"]

    @property
    def chosen(self) -> Scenario:
        """The scenario, with what the other keys change in it."""
        scenario = SCENARIOS.get(self.scenario, Scenario(self.scenario, options={"allowHoldOutLevels": "true"}))
        seconds = self.episode_seconds or scenario.seconds
        return scenario._replace(seconds=seconds, action_set=self.action_set or scenario.action_set)

    def launch(self) -> Instance:
        return Instance(self.python or sys.executable, self.chosen.level, worker.__file__, worker.FRAME_SHAPE)

    def engine(self, episode_seed: int) -> dict[str, Any]:
        """The arguments of the worker's `load`. The engine takes only strings, with booleans in lower case."""
        scenario = self.chosen
        values = {
            "width": WIDTH,
            "height": HEIGHT,
            "fps": FRAMES_PER_SECOND,
            "mixerSeed": mixer_seed(episode_seed),
            "episodeLengthSeconds": scenario.seconds,
            "mazeHeight": self.maze_size,
            "mazeWidth": self.maze_size,
            "roomCount": self.room_count,
            **scenario.options,
            **self.options,
        }
        config = {key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in values.items() if v is not None}
        return {"config": config, "renderer": self.renderer}

    def trusted_keys(self) -> list[str]:
        """Options reach the engine's console, and a level can be any Lua file."""
        is_built_in = re.fullmatch(r"\w+(/\w+)*", self.scenario)
        return ["python"] * bool(self.python) + ["options"] * bool(self.options) + ["scenario"] * (not is_built_in)

    def conflicts(self, at: str) -> Iterator[str]:
        if self.maze_size and not self.maze_size % 2:
            yield f"{at}.maze_size={self.maze_size} must be odd, such as {self.maze_size + 1}."
        if self.chosen.is_fixed:
            for key in _MAZE_KEYS:
                if getattr(self, key):
                    yield f"{at}.scenario={self.scenario} is not a maze, so it has no {at}.{key}."
            most = SCENARIOS[self.scenario].seconds
            if self.episode_seconds and most and self.episode_seconds > most:
                yield f"{at}.scenario={self.scenario} always ends after {most} seconds. Lower {at}.episode_seconds."
        for key in _OWN_OPTIONS:
            if key in self.options:
                way_out = f" Use {at}.episode_seconds." if key == "episodeLengthSeconds" else ""
                yield f"{at}.options.{key} is set by rlfb itself.{way_out}"

    def mismatches(self, task: Any, at: str) -> Iterator[str]:
        """Loads the level once, so that a missing engine, level or setting is found before the run begins."""
        if problems := list(interpreter_problems(self.python or sys.executable, HOW_TO_INSTALL)):
            yield from problems
            return
        instance = self.launch()
        try:
            instance.ask("load", self.engine(0), self.reset_timeout)
            instance.reply()
        except Fault as fault:
            yield self.explain(fault, "cannot load")
        finally:
            instance.stop()

    def explain(self, fault: Fault, failure: str) -> str:
        if fault.kind == "unusable":
            where = f"env.python={self.python}" if self.python else "this Python"
            return f"env=dmlab needs DeepMind Lab, which {where} cannot import ({fault}). {HOW_TO_INSTALL}"
        hint = ""
        if "minGoalDistance" in str(fault):
            hint = (
                "That needs an engine built with dmlab_min_goal_distance.patch, of google-research/episodic-curiosity."
            )
        elif "Unknown observation" in str(fault):
            hint = "rlfb needs a level with the debug observations, as those in contributed/dmlab30 have."
        elif self.scenario not in SCENARIOS and failure == "cannot load":
            others = f"Choose from {', '.join(SCENARIOS)}, or a level such as contributed/dmlab30/rooms_watermaze."
            hint = suggest(self.scenario, SCENARIOS, others)
        return f"DeepMind Lab {failure} env.scenario={self.scenario} ({fault}). {hint}".strip()
