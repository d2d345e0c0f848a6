"""ViZDoom's engine, which is a process of its own: it cannot hang the run, and it leaves nothing behind."""

import atexit
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from rlfb.envs.doom import janitor
from rlfb.envs.doom.watchdog import Call, Watchdog
from rlfb.envs.hosted.faults import Fault

FRAME_SHAPE = (120, 160, 3)
BUTTONS = ("MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT", "TURN_LEFT_RIGHT_DELTA")
VARIABLES = ("POSITION_X", "POSITION_Y", "ANGLE")


@cache
def _workplace(pid: int) -> Path:
    """A folder for this process's engines, which a janitor clears when the process ends, however it does."""
    folder = Path(tempfile.mkdtemp(prefix="rlfb-doom-"))
    command = [sys.executable, "-P", janitor.__file__, str(folder)]
    with _children_ignore_stops():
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


@cache
def _failures() -> tuple[type[Exception], ...]:
    """What ViZDoom raises when its engine has died. They have no common base."""
    import vizdoom

    names = ("ViZDoomError", "ViZDoomUnexpectedExit", "ViZDoomIsNotRunning", "MessageQueue", "SharedMemory")
    return tuple(getattr(vizdoom, f"{name}Exception") for name in names)


def _new_game(settings_file: Path, with_map: bool) -> Any:
    import vizdoom

    game = vizdoom.DoomGame()
    game.load_config(str(Path(vizdoom.scenarios_path, "my_way_home.cfg")))
    game.set_doom_config_path(str(settings_file))
    game.set_window_visible(False)
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_available_buttons([getattr(vizdoom.Button, name) for name in BUTTONS])
    game.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in VARIABLES])
    game.set_episode_timeout(0)
    game.set_sectors_info_enabled(with_map)
    game.add_game_args("+sv_cheats 1")  # to place the player and to take the goal away
    return game


class Engine:
    """A headless game of MyWayHome without a time limit. With `with_map`, its states list the map's sectors."""

    def __init__(self, with_map: bool = False) -> None:
        self._settings_file = _workplace(os.getpid()) / f"{secrets.token_hex(8)}.ini"
        self._game = _new_game(self._settings_file, with_map)
        self._watchdog = Watchdog(partial(janitor.kill_engines, self._settings_file.name))

    @contextmanager
    def playing(self, timeout: float) -> Iterator[Any]:
        """Gives the game, started if need be. Raises a `Fault` if it dies, or is killed for taking too long."""
        self._watchdog.call = call = Call(timeout)
        try:
            if not self._game.is_running():
                self._start()
            yield self._game
        except _failures() as error:
            raise (Fault.silence(timeout) if call.is_overdue else Fault("crashes", str(error))) from error
        finally:
            self._watchdog.call = None

    def _start(self) -> None:
        folder = self._settings_file.parent
        with chdir(folder), _children_ignore_stops():  # it makes a folder where it starts
            self._game.init()
        (folder / f"{self._game.get_instance_id()}.id").touch()

    def close(self, timeout: float) -> None:
        # ViZDoom's `close` waits for the engine and keeps the GIL, so first see that there is an answer to wait for.
        if self._game.is_running():
            with suppress(Fault), self.playing(timeout) as game:
                game.new_episode()
        self._game.close()
        self._watchdog.end()
        self._settings_file.unlink(missing_ok=True)
