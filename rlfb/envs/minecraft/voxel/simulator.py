"""A batch of voxel worlds with one player each, under FindCave's rules."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numba import njit
from pydantic import Field, NonNegativeInt, PositiveInt

from rlfb.envs.minecraft.settings import MinecraftSettings, Side
from rlfb.envs.minecraft.voxel import physics, terrain
from rlfb.envs.minecraft.voxel.physics import YAW, X, Y, Z
from rlfb.envs.minecraft.voxel.render import CAVE_SIGHT, DISTANCE, DISTANCE_TIMES_BEARING, PIXELS, render
from rlfb.policies.vpt.actions import to_minerl
from rlfb.protocols import TARGETS, Envs, Metrics, Step


class VoxelSettings(MinecraftSettings):
    ticks_per_step: Annotated[int, Field(ge=1, le=100)]
    video_resolution: Side
    n_caves: PositiveInt
    n_decoys: NonNegativeInt
    n_trees: Annotated[int, Field(ge=0, le=30)]
    cave_depth: Annotated[int, Field(ge=1, le=7)]

    def conflicts(self, at: str) -> list[str]:
        if self.n_caves + self.n_decoys <= terrain.MAX_HILLS:
            return []
        return [f"{at}.n_caves plus {at}.n_decoys must be at most {terrain.MAX_HILLS}: no more hills fit in a world."]


@njit(cache=True)
def _move_all(
    rows: np.ndarray, blocks: np.ndarray, poses: np.ndarray, held: np.ndarray, camera: np.ndarray, ticks: int
) -> None:
    for i, row in enumerate(rows):
        physics.move(blocks[row], poses[row], held[i], camera[i], ticks)


@njit(cache=True)
def _look_all(
    rows: np.ndarray,
    world: tuple[np.ndarray, ...],
    poses: np.ndarray,
    pictures: np.ndarray,
    sights: np.ndarray,
    obstacles: np.ndarray,
) -> None:
    blocks, columns, depth = world
    for i, row in enumerate(rows):
        render(blocks[row], columns[row], depth[row], poses[row], pictures[i], sights[row])
        obstacles[row] = physics.obstacle_height(blocks[row], poses[row])


class VoxelEnvs(Envs):
    """The true reward is 1 inside a cave, and elsewhere half the root of the caves' share of the picture."""

    def __init__(self, settings: VoxelSettings, n_envs: int) -> None:
        self.settings, self.n_envs = settings, n_envs
        volume = (n_envs, terrain.SIDE, terrain.SIDE, terrain.HEIGHT)
        self.world = (np.zeros(volume, np.uint8), np.zeros(volume[:-1], np.uint32), np.zeros(volume, np.uint8))
        self.seeds, self.steps, self.obstacles = (np.zeros(n_envs, np.int64) for _ in range(3))
        self.poses = np.zeros((n_envs, physics.POSE_SIZE))
        self.entered, self.escaped = np.zeros(n_envs, bool), np.zeros(n_envs, bool)
        self.sights = np.zeros((n_envs, 3, 3))

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> dict[str, np.ndarray]:
        counts = self.settings.n_caves, self.settings.n_decoys, self.settings.n_trees
        self.seeds[rows], self.poses[rows], self.steps[rows] = seeds, 0, 0
        self.entered[rows] = self.escaped[rows] = False
        for row in rows:
            self.poses[row, : YAW + 1] = terrain.generate(int(self.seeds[row]), *counts, *(a[row] for a in self.world))
        return self._look(rows)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        return self.play(rows, to_minerl(actions))

    def play(self, rows: np.ndarray, action: Mapping[str, np.ndarray]) -> Step:
        """Step with MineRL's action dict, batched. `ESC` ends the episode where the player stands."""
        escape = action["ESC"] != 0
        held = np.stack([action[key] for key in physics.CONTROLS], axis=1).astype(np.int64)[~escape]
        camera = action["camera"].astype(np.float64)[~escape]
        _move_all(rows[~escape], self.world[0], self.poses, held, camera, self.settings.ticks_per_step)
        obs = self._look(rows)
        inside = self.inside(rows)
        self.steps[rows] += 1
        self.entered[rows] |= inside
        self.escaped[rows] = escape
        reward = np.where(inside, 1.0, 0.5 * np.sqrt(self.sight(rows, CAVE_SIGHT)[0]))
        return Step(obs, reward, escape, self.steps[rows] >= self.settings.max_episode_steps)

    def _look(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        pictures = np.empty((len(rows), self.settings.resolution, self.settings.resolution, 3), np.uint8)
        _look_all(rows, self.world, self.poses, pictures, self.sights, self.obstacles)
        return {"pov": pictures}

    def depth(self, rows: np.ndarray) -> np.ndarray:
        """How many blocks each player is from open sky, within a cave; 0 anywhere else."""
        x, y, z = self.poses[rows][:, [X, Y, Z]].astype(np.int64).T
        cell = self.world[2][rows, x % terrain.SIDE, y % terrain.SIDE, z]
        return np.where(cell >= terrain.IN_CAVE, cell & terrain.DEPTH_MASK, 0)

    def inside(self, rows: np.ndarray) -> np.ndarray:
        return self.depth(rows) >= self.settings.cave_depth

    def sight(self, rows: np.ndarray, kind: int | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Share of the picture, bearing (-1 to 1, far pixels counting most) and mean distance; 0 if unseen."""
        sums = self.sights[rows, kind]
        bearing = sums[:, DISTANCE_TIMES_BEARING] / np.maximum(sums[:, DISTANCE], 1e-9)
        return (
            sums[:, PIXELS] / self.settings.resolution**2,
            bearing,
            sums[:, DISTANCE] / np.maximum(sums[:, PIXELS], 1),
        )

    def sense(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.poses[rows][:, [X, Y]] % terrain.SIDE

    def extras(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """`state` (world seed and pose) is enough to draw the frame again at any size."""
        share, bearing, distance = self.sight(rows, CAVE_SIGHT)
        seen = share > 0.002
        depth = np.minimum(self.depth(rows), 6) / 3
        facts = [seen, 2 * np.sqrt(share), 3 * bearing * seen, distance * seen / 10, depth, 2 * self.inside(rows)]
        return {
            "state": np.column_stack([self.seeds[rows], self.poses[rows]]),
            TARGETS: np.stack([*facts, self.obstacles[rows] / 2], axis=1).astype(np.float32),
        }

    def metrics(self, row: int) -> Metrics:
        inside = self.inside(np.array([row]))[0]
        return {
            "success_rate": float(inside),
            "entered_rate": float(self.entered[row]),
            "esc_rate": float(self.escaped[row]),
        }

    def render(self, row: int) -> np.ndarray:
        picture = np.empty((self.settings.video_resolution, self.settings.video_resolution, 3), np.uint8)
        blocks, columns, depth = (array[row] for array in self.world)
        render(blocks, columns, depth, self.poses[row], picture, np.zeros((3, 3)))
        return picture

    def state_dict(self) -> dict[str, Any]:
        return {"seeds": self.seeds, "poses": self.poses, "steps": self.steps, "entered": self.entered}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        rows = np.arange(self.n_envs)
        self.reset(rows, state["seeds"])
        self.poses[:], self.steps[:], self.entered[:] = state["poses"], state["steps"], state["entered"]
        self._look(rows)
