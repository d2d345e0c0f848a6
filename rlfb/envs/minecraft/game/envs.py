"""A batch of real games, which step and reset side by side and are restarted when they fail."""

import time
from contextlib import ExitStack

import numpy as np

from rlfb.data.history import FRAME
from rlfb.envs.hosted.faults import Fault, Restarts, total_faults
from rlfb.envs.hosted.instance import Instance, as_they_answer
from rlfb.envs.minecraft.game.pictures import squeezed
from rlfb.envs.minecraft.game.settings import HOW_TO_INSTALL, GameSettings, launch
from rlfb.policies.vpt.actions import to_minerl
from rlfb.protocols import FAULT_RATE, Envs, Metrics, Step

SECONDS_TO_CLOSE = 15


class GameEnvs(Envs):
    """A game starts at its first reset, and again at the first after a fault or `close`."""

    def __init__(self, settings: GameSettings, env_id: str, step_limit: int, n_envs: int) -> None:
        self.settings, self._env_id, self._step_limit = settings, env_id, step_limit
        self.instances: dict[int, Instance] = {}
        self._frames: dict[int, np.ndarray] = {}
        """By row; each outlives its instance."""
        self._pictures = np.zeros((n_envs, settings.resolution, settings.resolution, 3), np.uint8)
        self._steps, self._n_memory_restarts = np.zeros(n_envs, np.int64), 0
        self._escaped, self._died, self._lost = np.zeros((3, n_envs), bool)
        self._restarts = [Restarts(f"Minecraft {row}", settings.retries, self._explain) for row in range(n_envs)]

    def _explain(self, fault: Fault, count: int) -> str:
        python = f"env.python={self.settings.python}"
        if fault.kind == "unusable":
            return f"{python} has no working MineRL 1.0 ({fault}). {HOW_TO_INSTALL}"
        return f"Minecraft failed {count} times in a row ({fault}). `rlfb doctor {python}` looks for the cause."

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> dict[str, np.ndarray]:
        seed_of = dict(zip(rows.tolist(), seeds.tolist(), strict=True))
        asked = {row: self._ask_to_reset(row, seed) for row, seed in seed_of.items()}
        for row in as_they_answer(asked):
            if self._reply(row) is None:
                asked[row] = self._ask_to_reset(row, seed_of[row])
        self._steps[rows] = self._escaped[rows] = self._died[rows] = self._lost[rows] = 0
        return {"pov": self._pictures[rows]}

    def _ask_to_reset(self, row: int, seed: int) -> Instance:
        if row in self.instances and self.instances[row].resident_bytes() > self.settings.max_memory_gb * 1e9:
            self._n_memory_restarts += 1
            self.instances.pop(row).stop(SECONDS_TO_CLOSE)
        if row not in self.instances:
            self.instances[row] = launch(str(self.settings.python), self._env_id)
            self._frames[row] = self.instances[row].frame
        self.instances[row].ask("reset", {"seed": seed}, self.settings.reset_timeout)
        return self.instances[row]

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        """A lost step repeats the last good picture, and truncates its episode."""
        action = {key: values.tolist() for key, values in to_minerl(actions).items()}
        for i, row in enumerate(rows):
            self.instances[row].ask("step", {key: action[key][i] for key in action}, self.settings.step_timeout)
        replies = [self._reply(row) for row in rows]
        lost = np.array([reply is None for reply in replies])
        done = np.array([bool(reply and reply["done"]) for reply in replies])
        for row in rows[~lost]:
            self._restarts[row].stepped()
        self._steps[rows] += 1
        # MineRL has one flag for ESC, death and its step limit.
        escaped = done & np.array(action["ESC"], bool)
        died = done & ~escaped & (self._steps[rows] < self._step_limit)
        self._escaped[rows], self._died[rows], self._lost[rows] = escaped, died, lost
        truncated = lost | (self._steps[rows] >= self.settings.max_episode_steps)
        return Step({"pov": self._pictures[rows]}, np.zeros(len(rows)), escaped | died, truncated)

    def _reply(self, row: int) -> dict[str, bool] | None:
        """None after a fault, which ends the instance."""
        try:
            reply = self.instances[row].reply()
        except Fault as fault:
            self.instances.pop(row).stop()
            self._restarts[row].failed(fault)
            return None
        self._pictures[row] = squeezed(self._frames[row], self.settings.resolution)
        return reply

    def lost(self, rows: np.ndarray) -> np.ndarray:
        return self._lost[rows]

    def faults(self) -> dict[str, int]:
        return total_faults(self._restarts, error_frames=0, memory_restarts=self._n_memory_restarts)

    def extras(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {FRAME: np.array([self._frames[row] for row in rows])}

    def metrics(self, row: int) -> Metrics:
        flags = {"esc_rate": self._escaped, "death_rate": self._died, FAULT_RATE: self._lost}
        return {name: float(values[row]) for name, values in flags.items()}

    def render(self, row: int) -> np.ndarray:
        return self._frames[row].copy()

    def close(self) -> None:
        deadline, instances, self.instances = time.monotonic() + SECONDS_TO_CLOSE, self.instances, {}
        with ExitStack() as stops:
            for instance in instances.values():
                instance.connection.close()
                stops.callback(lambda one: one.stop(deadline - time.monotonic()), instance)
