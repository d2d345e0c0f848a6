"""VPT's two action indices, camera and buttons, to and from MineRL's action dict."""

from collections.abc import Collection, Mapping

import numpy as np
from gymnasium import spaces

N_BINS = 11
N_CAMERA = N_BINS**2
STILL = N_CAMERA // 2
INVENTORY = 8640
N_BUTTONS = INVENTORY + 1

# The digits of a buttons index, most significant first; digit 0 presses nothing. The last digit is "camera on".
_GROUPS = (
    tuple(f"hotbar.{slot}" for slot in range(1, 10)),
    ("forward", "back"),
    ("left", "right"),
    ("sprint", "sneak"),
    ("use",),
    ("drop",),
    ("attack",),
    ("jump",),
)
_RADICES = (*(len(group) + 1 for group in _GROUPS), 2)
_OPPOSITES = (("forward", "back"), ("left", "right"))
BUTTONS = (*(name for group in _GROUPS for name in group), "inventory")
KEYS = (*BUTTONS, "ESC", "pickItem", "swapHands")


def _tables() -> tuple[np.ndarray, np.ndarray]:
    *digits, camera_on = np.unravel_index(np.arange(INVENTORY), _RADICES)
    columns = [digit == i + 1 for digit, group in zip(digits, _GROUPS, strict=True) for i in range(len(group))]
    pressed = np.zeros((N_BUTTONS, len(BUTTONS)), np.int64)
    pressed[:INVENTORY, :-1] = np.stack(columns, axis=1)
    pressed[INVENTORY, -1] = 1
    return pressed, np.append(camera_on, 1).astype(bool)


PRESSED, CAMERA_ON = _tables()
_LEVELS = np.linspace(-1, 1, N_BINS)
BIN_DEGREES = np.sign(_LEVELS) * (11 ** np.abs(_LEVELS) - 1)


def agent_space() -> spaces.MultiDiscrete:
    """Camera, buttons, and `ESC`, which OpenAI's two indices cannot express."""
    return spaces.MultiDiscrete([N_CAMERA, N_BUTTONS, 2])


def minerl_space() -> spaces.Dict:
    return spaces.Dict({"camera": spaces.Box(-180, 180, (2,), np.float32)} | {key: spaces.Discrete(2) for key in KEYS})


def quantize(degrees: np.ndarray) -> np.ndarray:
    """Mu-law bins (mu 10, limit 10 degrees)."""
    clipped = np.clip(degrees, -10, 10)
    return np.round(5 + 5 * np.sign(clipped) * np.log1p(np.abs(clipped)) / np.log(11)).astype(np.int64)


def to_minerl(actions: np.ndarray) -> dict[str, np.ndarray]:
    """[batch, 3] agent actions as a dict of [batch] keys and a [batch, 2] camera (pitch, yaw) in degrees."""
    camera, buttons, escape = actions.T
    degrees = BIN_DEGREES[np.stack(np.divmod(camera, N_BINS), axis=1)] * CAMERA_ON[buttons, None]
    return {
        **dict.fromkeys(KEYS, np.zeros_like(escape)),
        **dict(zip(BUTTONS, PRESSED[buttons].T, strict=True)),
        "ESC": escape,
        "camera": degrees.astype(np.float32),
    }


def from_minerl(action: Mapping[str, np.ndarray]) -> np.ndarray:
    """The reverse of `to_minerl`. Keys other than `camera` may be left out."""
    camera = quantize(action["camera"]) @ [N_BINS, 1]
    held = {key: np.broadcast_to(action.get(key, 0), camera.shape).astype(bool) for key in KEYS}
    digits = []
    for group in _GROUPS:
        digit = np.max([held[key] * (i + 1) for i, key in enumerate(group)], axis=0)  # the later key wins
        digits.append(digit * ~(held[group[0]] & held[group[1]]) if group in _OPPOSITES else digit)
    buttons = np.ravel_multi_index((*digits, camera != STILL), _RADICES)
    inventory = held["inventory"]
    return np.stack([np.where(inventory, STILL, camera), np.where(inventory, INVENTORY, buttons), held["ESC"]], axis=1)


def buttons_using(keys: Collection[str]) -> np.ndarray:
    """Every buttons index that presses nothing but these keys."""
    return np.flatnonzero(~PRESSED[:, [name not in keys for name in BUTTONS]].any(axis=1))
