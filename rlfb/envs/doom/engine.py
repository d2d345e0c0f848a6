"""Starting ViZDoom's engine, which is a process of its own, such that it leaves nothing behind."""

import atexit
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rlfb.envs.doom import janitor

FRAME_SHAPE = (120, 160, 3)
BUTTONS = ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT", "TURN_LEFT_RIGHT_DELTA")
VARIABLES = ("POSITION_X", "POSITION_Y", "ANGLE")


@cache
def _workplace(pid: int) -> Path:
    """A folder for this process's engines, which a janitor clears when the process ends, however it does."""
    folder = Path(tempfile.mkdtemp(prefix="rlfb-doom-"))
    command = [sys.executable, "-P", janitor.__file__, str(folder)]
    atexit.register(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True).communicate)
    return folder


@contextmanager
def _children_ignore_stops() -> Iterator[None]:
    """Ctrl-C and schedulers signal every process of a run, which still needs its engines to reach a checkpoint."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def failures() -> tuple[type[Exception], ...]:
    """What ViZDoom raises when its engine has died. They have no common base."""
    import vizdoom

    names = ("ViZDoomError", "ViZDoomUnexpectedExit", "ViZDoomIsNotRunning", "MessageQueue", "SharedMemory")
    return tuple(getattr(vizdoom, f"{name}Exception") for name in names)


def start(with_map: bool = False) -> Any:
    """A headless game of MyWayHome without a time limit. With `with_map`, its states list the map's sectors."""
    import vizdoom

    game, folder = vizdoom.DoomGame(), _workplace(os.getpid())
    game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
    game.set_doom_config_path(str(folder / "settings.ini"))
    game.set_window_visible(False)
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_available_buttons([getattr(vizdoom.Button, name) for name in BUTTONS])
    game.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in VARIABLES])
    game.set_episode_timeout(0)
    game.set_sectors_info_enabled(with_map)
    game.add_game_args("+sv_cheats 1")  # to place the player and to take the goal away
    with chdir(folder), _children_ignore_stops():  # it makes a folder where it starts
        game.init()
    (folder / f"{game.get_instance_id()}.id").touch()
    return game
