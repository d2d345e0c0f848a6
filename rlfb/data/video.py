"""Videos that browsers play."""

import itertools
import math
import os
import sys
import tempfile
from collections.abc import Container, Generator, Iterable
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import numpy as np

from rlfb.data.files import replacing

_FORMATS = {
    ".mp4": ("libx264", {"preset": "veryfast"}, {"movflags": "+faststart"}),
    ".webm": ("libvpx", {"deadline": "realtime", "crf": "10", "b": "4M"}, {}),
}
MAX_SIDE = 4096


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def prepare_rendering() -> None:
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame complains while it looks for one


def enlarged(picture: np.ndarray, least_side: int) -> np.ndarray:
    """By a whole factor: colour subsampling would smear a small picture."""
    zoom = math.ceil(least_side / min(picture.shape[:2]))
    return picture.repeat(zoom, axis=0).repeat(zoom, axis=1) if zoom > 1 else picture


def _with_even_sides(picture: np.ndarray) -> np.ndarray:
    """yuv420p needs them."""
    rows, columns = picture.shape[0] % 2, picture.shape[1] % 2
    return np.pad(picture, ((0, rows), (0, columns), (0, 0)), "edge") if rows or columns else picture.copy()


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: float) -> None:
    """H.264 in an .mp4, or VP8 in a .webm. Frames are encoded as they come."""
    import av

    pictures, (codec, settings, options) = iter(pictures), _FORMATS[path.suffix.lower()]
    first = next(pictures)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, av.open(str(partial), "w", path.suffix[1:].lower(), options) as container:
        height, width, _ = _with_even_sides(first).shape
        rate, layout = Fraction(fps).limit_denominator(100), {"width": width, "height": height, "pix_fmt": "yuv420p"}
        stream: Any = container.add_stream(codec, rate, settings, **layout)
        for picture in itertools.chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(_with_even_sides(picture), "rgb24")))
        container.mux(stream.encode())


def video_bytes(pictures: Iterable[np.ndarray], fps: float) -> bytes:
    """An mp4."""
    with tempfile.TemporaryDirectory() as folder:
        write_video(path := Path(folder, "clip.mp4"), pictures, fps)
        return path.read_bytes()


def read_video(file: IO[bytes], numbers: Container[int] | None = None) -> Generator[np.ndarray]:
    """An mp4's RGB frames, or those with these numbers, as they are decoded. Any damage is a ValueError."""
    import av

    try:
        # Left to guess, FFmpeg would also take a playlist, and fetch what that names.
        with av.open(file, "r", "mp4") as container:
            decoder = container.streams.video[0].codec_context
            decoder.thread_type, decoder.options = "AUTO", {"max_pixels": str(MAX_SIDE**2)}
            reformatter = av.video.reformatter.VideoReformatter()
            for number, frame in enumerate(container.decode(video=0)):
                if numbers is None or number in numbers:
                    yield np.ascontiguousarray(reformatter.reformat(frame, format="rgb24").to_ndarray())
    except (av.FFmpegError, IndexError) as error:
        raise ValueError(getattr(error, "strerror", "it has no pictures")) from error
