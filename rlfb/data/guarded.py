"""Reading files that may be damaged or huge. Whatever goes wrong is told with the file's name."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chardet
import yaml
from pydantic import ValidationError

from rlfb.data.nested import dotted
from rlfb.data.text import printable
from rlfb.errors import RlfbError

MAX_BYTES = 2**26
MAX_CAUSE, MAX_DEPTH = 400, 64


def _cause(error: Exception) -> str:
    match error:
        case ValidationError():
            return "; ".join(f"{dotted(*fault['loc'])}: {fault['msg']}" for fault in error.errors()[:3])
        case FileNotFoundError():
            return f"{Path(error.filename).name if error.filename else 'it'} is missing"
        case MemoryError():
            return "it needs more memory than there is"
        case RecursionError():
            return "it is nested too deeply"
        case json.JSONDecodeError():
            return f"it is not JSON ({error})"
        case KeyError():
            return f"it is damaged: it has no {error}"
    is_worded = type(error) is ValueError or isinstance(error, OSError)
    return str(error) if is_worded else f"it is damaged ({type(error).__name__}: {error})"


@contextmanager
def reading(what: object, raised: type[RlfbError] = RlfbError) -> Iterator[None]:
    """Parsers raise nearly anything on a damaged file. A plain ValueError is taken to be worded for the user."""
    try:
        yield
    except RlfbError:
        raise
    except Exception as error:
        raise raised(f"Cannot read {what}: {printable(_cause(error)[:MAX_CAUSE]).rstrip('.')}.") from error


def check_size(path: Path, limit: int | None = MAX_BYTES) -> None:
    size = path.stat().st_size
    if limit and size > limit:
        raise ValueError(f"it is over the limit of {limit // 2**20} MiB")
    if not path.is_file():  # a pipe or a device has no size, and may have no end
        raise ValueError("it is not a file")


def read_json(path: Path, limit: int = MAX_BYTES) -> Any:
    check_size(path, limit)
    return json.loads(path.read_bytes())


def check_yaml(data: bytes, most_repeated: int = 0) -> None:
    """Call it before loading: libyaml recurses without a limit, and by aliases a small file stands for a huge one."""
    n_repeated = 0.0
    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    for n_written, event in enumerate(yaml.parse(data, yaml.CSafeLoader)):
        if isinstance(event, yaml.AliasEvent):
            n_repeated += sizes.get(event.anchor, math.inf)  # unknown if it stands inside what it repeats
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, n_written + n_repeated))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = n_written + n_repeated - start
        if n_repeated > most_repeated:
            raise ValueError(f"its YAML aliases repeat over {most_repeated:,} values")
        if len(opened) > MAX_DEPTH:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep")


def read_text(path: Path) -> str:
    """In whichever encoding a person's editor or spreadsheet has saved it."""
    check_size(path)
    data = path.read_bytes()
    if not (encoding := chardet.detect(data, max_bytes=MAX_BYTES)["encoding"]):
        raise ValueError("it is not text")
    return data.decode(encoding)


def holds_record(line: str) -> bool:
    """Whether a line of JSON Lines is neither blank nor a comment."""
    return bool(line.strip()) and not line.lstrip().startswith(("#", "//"))
