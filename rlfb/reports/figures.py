"""Saving figures as SVG and PDF, which is most of a report's time."""

import atexit
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset, ttLib  # type: ignore[import-untyped]
from matplotlib import font_manager
from matplotlib.figure import Figure

from rlfb.data.files import replacing
from rlfb.data.plots import STYLE

FONT, _SMALL_FONT = "DejaVu Sans", "rlfbSans"
_POSTSCRIPT_NAME = 6
_COMMON = [*range(0x20, 0x7F), *map(ord, "\N{MINUS SIGN}\N{HORIZONTAL ELLIPSIS}")]
_METADATA = {"svg": {"Date": None, "Creator": None, "Type": None, "Format": None}, "pdf": {"CreationDate": None}}


@cache
def _add_small_font() -> None:
    """The common characters of `FONT`. Each PDF cuts its own out of a font, which from all of `FONT` takes 0.2 s."""
    folder = tempfile.mkdtemp(prefix="rlfb-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    whole, small = font_manager.findfont(font_manager.FontProperties(family=[FONT])), str(Path(folder, "small.ttf"))
    options = subset.Options(legacy_kern=True, glyph_names=True, drop_tables=["GSUB", "GPOS", "GDEF", "MATH", "FFTM"])
    with ttLib.TTFont(str(whole), recalcTimestamp=False) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(unicodes=_COMMON)
        cutter.subset(font)
        for record in font["name"].names:
            if record.nameID == _POSTSCRIPT_NAME:  # a figure's files tell their fonts apart by it
                record.string = _SMALL_FONT
        font.save(small)
    # Bold and oblique stay whole.
    known = font_manager.fontManager.ttflist
    known += [
        replace(f, name=_SMALL_FONT, fname=small if f.fname == whole else f.fname) for f in known if f.name == FONT
    ]


@contextmanager
def styled() -> Iterator[None]:
    """Make and save figures inside. A font that the user's own matplotlibrc chooses is kept."""
    style = dict(STYLE)
    if font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).family_name == FONT:
        _add_small_font()
        style["font.family"] = [_SMALL_FONT, *matplotlib.rcParams["font.family"]]
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(figure: Figure, folder: Path, stem: str) -> list[str]:
    """Returns the files' names."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)  # while it has one, even "none", each save draws it twice
    for kind, metadata in _METADATA.items():
        with replacing(folder / f"{stem}.{kind}") as partial:
            figure.savefig(partial, format=kind, metadata=metadata)
    return [f"{stem}.{kind}" for kind in _METADATA]
