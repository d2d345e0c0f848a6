"""The `.jsonl` of a BASALT recording, whose line i holds the keyboard and mouse of frame i, as agent actions."""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from rlfb.data.guarded import holds_record
from rlfb.policies.vpt.actions import KEYS, from_minerl

MAX_BYTES = 2**28
DEGREES_PER_PIXEL = 0.15
GUI_MOUSE_SCALES = {"5.7": 0.5, "5.8": 0.5, "6.7": 2.0, "6.8": 2.0, "6.9": 2.0}
"""By the recorder's version, which names the folder that a recording is published in."""
_ESCAPE = "key.keyboard.escape"
_KEYBOARD = {
    f"key.keyboard.{key}": name
    for key, name in (
        {"w": "forward", "s": "back", "a": "left", "d": "right", "space": "jump", "e": "inventory", "q": "drop"}
        | {"left.shift": "sneak", "left.control": "sprint"}
        | {str(slot): f"hotbar.{slot}" for slot in range(1, 10)}
    ).items()
}
_MOUSE = {0: "attack", 1: "use"}
_COLUMN = {name: i for i, name in enumerate(KEYS)}


class _Mouse(BaseModel):
    x: FiniteFloat
    y: FiniteFloat
    dx: FiniteFloat
    dy: FiniteFloat
    buttons: list[int]
    newButtons: list[int]


class _Keyboard(BaseModel):
    keys: list[str]


class _Line(BaseModel):
    mouse: _Mouse
    keyboard: _Keyboard
    isGuiOpen: bool
    hotbar: Annotated[int, Field(ge=0, le=8)] = 0
    """Recorders before 6.11 do not have it."""


class Controls(NamedTuple):
    """One row for each step of play."""

    frames: np.ndarray
    """Their numbers in the video."""
    actions: np.ndarray
    cursors: np.ndarray
    """x and y at 720p; NaN where no GUI is open."""
    n_bad_lines: int


def _read_lines(path: Path) -> list[_Line | None]:
    def parse(text: str) -> _Line | None:
        try:
            return _Line.model_validate_json(text)
        except ValidationError:
            return None

    if path.stat().st_size > MAX_BYTES:
        raise ValueError("its .jsonl is over the limit of 256 MiB")
    # Typed characters, which are not read, can be in any encoding.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [parse(text) for text in file if holds_record(text)]


def _follow_escape(lines: list[_Line], held: np.ndarray) -> np.ndarray:
    """The key closes a GUI, as `inventory` does, or opens the game's menu. Returns which lines are not in that menu.

    People quit from the menu, so only the one that they never leave counts as `ESC`.
    """
    in_play, menu_at = np.ones(len(lines), bool), None
    was_down = was_open = False
    for i, line in enumerate(lines):
        is_down = _ESCAPE in line.keyboard.keys
        if menu_at is not None and not (is_down or line.isGuiOpen):
            menu_at = None
        elif menu_at is None and is_down and not was_down:
            held[i, _COLUMN["inventory"]] |= was_open
            menu_at = None if was_open else i
        in_play[i], was_down, was_open = menu_at is None, is_down, line.isGuiOpen
    if menu_at is not None:
        held[menu_at, _COLUMN["ESC"]] = in_play[menu_at] = True
    return in_play


def read_controls(path: Path) -> Controls:
    """A line that cannot be read costs its own frame, and no other."""
    parsed = _read_lines(path)
    if not (lines := [line for line in parsed if line]):
        raise ValueError("its .jsonl has no line with mouse, keyboard and isGuiOpen")
    held, slot = np.zeros((len(lines), len(KEYS)), bool), 0
    # Some recordings begin with attack held down until its next real press.
    is_stuck = lines[0].mouse.newButtons == [0]
    for i, line in enumerate(lines):
        is_stuck &= i == 0 or 0 not in line.mouse.newButtons
        names = [_KEYBOARD.get(key) for key in line.keyboard.keys]
        names += [_MOUSE.get(button) for button in line.mouse.buttons if button or not is_stuck]
        if slot != (slot := line.hotbar):  # the scroll wheel is not an action
            names.append(f"hotbar.{slot + 1}")
        held[i, [_COLUMN[name] for name in names if name]] = True
    in_play = _follow_escape(lines, held)

    is_open = np.array([[line.isGuiOpen] for line in lines])
    motion, cursors = np.split(np.array([[m.dy, m.dx, m.x, m.y] for m in (line.mouse for line in lines)]), 2, axis=1)
    camera = motion * DEGREES_PER_PIXEL * np.where(is_open, GUI_MOUSE_SCALES.get(path.parent.name, 1.0), 1.0)
    columns = (
        np.flatnonzero([line is not None for line in parsed]),
        from_minerl({"camera": camera, **dict(zip(KEYS, held.T, strict=True))}),
        np.where(is_open, cursors, np.nan),
    )
    frames, actions, cursors = (column[in_play] for column in columns)
    return Controls(frames, actions, cursors, len(parsed) - len(lines))
