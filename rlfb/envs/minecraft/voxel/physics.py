"""Walking, looking, jumping and falling, at Minecraft's speeds per tick."""

import math

import numpy as np
from numba.extending import register_jitable

from rlfb.envs.minecraft.voxel.terrain import AIR, HEIGHT, SIDE, WATER, WRAP

# A pose is a row of these numbers. Angles are in degrees; positive is right and down.
X, Y, Z, YAW, PITCH, RISE, ON_GROUND = range(7)
POSE_SIZE = 7
CONTROLS = ("forward", "back", "left", "right", "jump", "sprint")
FORWARD, BACK, LEFT, RIGHT, JUMP, SPRINT = range(6)

EYE, TALL, HALF_WIDTH = 1.62, 1.8, 0.3
WALK_SPEED, SPRINT_FACTOR, WADE_FACTOR = 0.216, 1.3, 0.5
JUMP_SPEED, GRAVITY, DRAG = 0.42, 0.08, 0.98
MAX_PITCH = 45.0


@register_jitable
def _collides(blocks: np.ndarray, x: float, y: float, z: float) -> bool:
    for i in range(math.floor(x - HALF_WIDTH), math.floor(x + HALF_WIDTH) + 1):
        for j in range(math.floor(y - HALF_WIDTH), math.floor(y + HALF_WIDTH) + 1):
            for k in range(int(z), min(int(z + TALL) + 1, HEIGHT)):
                if blocks[i & WRAP, j & WRAP, k] not in (AIR, WATER):
                    return True
    return False


@register_jitable
def _walk(blocks: np.ndarray, pose: np.ndarray, held: np.ndarray) -> None:
    ahead, aside = held[FORWARD] - held[BACK], held[RIGHT] - held[LEFT]
    if ahead == 0 and aside == 0:
        return
    speed = WALK_SPEED / math.hypot(ahead, aside)
    if held[SPRINT] and ahead > 0:
        speed *= SPRINT_FACTOR
    if blocks[int(pose[X]) & WRAP, int(pose[Y]) & WRAP, int(pose[Z])] == WATER:
        speed *= WADE_FACTOR
    cos, sin = math.cos(math.radians(pose[YAW])), math.sin(math.radians(pose[YAW]))
    # One axis at a time, so that the player slides along walls.
    x, y = pose[X] + speed * (ahead * cos - aside * sin), pose[Y] + speed * (ahead * sin + aside * cos)
    if not _collides(blocks, x, pose[Y], pose[Z]):
        pose[X] = x % SIDE
    if not _collides(blocks, pose[X], y, pose[Z]):
        pose[Y] = y % SIDE


@register_jitable
def _fall(blocks: np.ndarray, pose: np.ndarray, jump: bool) -> None:
    if jump and pose[ON_GROUND]:
        pose[RISE] = JUMP_SPEED
    z = min(pose[Z] + max(pose[RISE], -0.9), HEIGHT - TALL)  # under a block per tick, so no floor is skipped
    blocked = _collides(blocks, pose[X], pose[Y], z)
    pose[ON_GROUND] = blocked and pose[RISE] < 0
    if pose[ON_GROUND]:
        pose[Z] = math.floor(z) + 1
    elif not blocked:
        pose[Z] = z
    pose[RISE] = ((0.0 if blocked else pose[RISE]) - GRAVITY) * DRAG


@register_jitable
def move(blocks: np.ndarray, pose: np.ndarray, held: np.ndarray, camera: np.ndarray, ticks: int) -> None:
    """Hold these `CONTROLS`, and turn by `camera` (pitch, yaw) each tick."""
    for _ in range(ticks):
        pose[PITCH] = min(max(pose[PITCH] + camera[0], -MAX_PITCH), MAX_PITCH)
        pose[YAW] = (pose[YAW] + camera[1]) % 360
        _fall(blocks, pose, held[JUMP] > 0)
        _walk(blocks, pose, held)


@register_jitable
def obstacle_height(blocks: np.ndarray, pose: np.ndarray) -> int:
    """What is just ahead: 0 for nothing, 1 for a step that a jump clears, 2 for a wall."""
    x, y = pose[X] + 0.8 * math.cos(math.radians(pose[YAW])), pose[Y] + 0.8 * math.sin(math.radians(pose[YAW]))
    for height in range(2):
        if not _collides(blocks, x, y, pose[Z] + height):
            return height
    return 2
