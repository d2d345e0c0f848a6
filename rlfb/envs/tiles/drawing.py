"""A board as people see it."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlfb.envs.tiles.boards import N_TILES, SIDE

TILE, MARGIN, LINE = 44, 12, 24
BACKGROUND, COVERED, RED, WHITE, CHOSEN = "#202428", "#6f7a85", "#d62f2f", "#ffffff", "#ffd21f"


def draw(board: int, uncovered: int, chosen: int, title: str, caption: str) -> np.ndarray:
    """Covered tiles give nothing away. The last choice has a frame."""
    picture = Image.new("RGB", (SIDE * TILE + 2 * MARGIN, SIDE * TILE + 2 * LINE), BACKGROUND)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    for tile in range(N_TILES):
        left, top = MARGIN + tile % SIDE * TILE, LINE + tile // SIDE * TILE
        colour = (RED if board >> tile & 1 else WHITE) if uncovered >> tile & 1 else COVERED
        corners = left + 1, top + 1, left + TILE - 2, top + TILE - 2
        pen.rectangle(corners, colour, CHOSEN if tile == chosen else None, 4)
    for text, y in ((title, LINE // 2), (caption, picture.height - LINE // 2)):
        pen.text((picture.width // 2, y), text, WHITE, font, "mm")
    return np.array(picture)
