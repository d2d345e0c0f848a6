"""A run folder: its layout, its format version, and its small text files."""

import json
import platform
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from rlfb.data.files import write_text
from rlfb.data.guarded import check_size, check_yaml
from rlfb.data.tables import write_table
from rlfb.errors import RlfbError, check_version

FORMAT_VERSION = 1
MAX_TEXT_BYTES = 2**20
SIMULATED = " (simulated)"
RANKINGS = "rankings"
"""The folder, in a run's, for people's comparisons of it with other runs."""
_SIGNS_OF_A_RUN = ("run.json", "config.yaml", "result.json", "metrics.csv", "labels.sqlite", "checkpoints")
_BEFORE_A_RUN_BEGINS = ("*labels.sqlite*", "reward_model.safetensors", "config.yaml")
_LIBRARIES = ("rlfb", "torch", "stable-baselines3", "gymnasium", "numpy", "numba", "hydra-core", "wandb")

Evaluation = dict[str, float | int | None]


@dataclass
class Result:
    """What `result.json` holds, and where it is."""

    path: Path
    status: Literal["running", "completed", "interrupted", "pruned", "failed"]
    env: str
    env_backend: str
    algo: str
    reward: str
    condition: str | None
    seed: int
    env_id: str | None = None
    env_steps: int = 0
    wall_seconds: float = 0.0
    labels: dict[str, int] = field(default_factory=dict)
    faults: dict[str, int] = field(default_factory=dict)
    """Failures of the env that the run got over, and demonstrations that it skipped."""
    teacher: str | None = None
    initial: Evaluation | None = None
    final: Evaluation | None = None
    best: dict[str, Any] | None = None
    error: str | None = None
    headline: str = "true_return"
    key_metrics: list[str] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)
    notice: str | None = None
    simulated: bool = False
    """Whether a simulated person stands in for the one that the condition names."""
    reward_model: str | None = None
    """The SHA-256 of a fixed reward model's file."""
    wandb: dict[str, str] | None = None
    """`id`, `mode`, `project`, and `entity`, which is empty if unknown."""

    def one_line(self) -> str:
        if not (self.initial and self.final) or self.final.get(self.headline) is None:
            return self.status
        name = self.headline
        return f"{self.status}, {name} {self.initial.get(name) or 0:.4g} -> {self.final.get(name) or 0:.4g}"


_RESULT = TypeAdapter(Result)


def new_folder(kind: str) -> Path:
    return Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(2)}_{kind}")


def _git_state() -> dict[str, Any] | None:
    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()

    with suppress(OSError, subprocess.SubprocessError):
        return {"commit": git("rev-parse", "HEAD"), "dirty": bool(git("status", "--porcelain", "--untracked-files=no"))}
    return None


def _installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _load_yaml(data: bytes) -> Any:
    check_yaml(data)
    return yaml.load(data, yaml.CSafeLoader)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints, self.videos = self.path / "checkpoints", self.path / "videos"
        self.metrics = self.path / "metrics.csv"
        self.pruning_order = self.path / ".prune"
        """A search makes this file to stop the run."""
        self._starting = self.path / ".starting"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes here."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise RlfbError(f"{self.path} is in use by another process.") from error
        try:
            yield
        finally:
            lock.release()
            if {path.name for path in self.path.iterdir()} <= {".lock", ".starting"}:  # it was refused before it began
                with suppress(OSError):
                    self._starting.unlink(missing_ok=True)
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()

    def check_unused(self) -> None:
        if any((self.path / name).exists() for name in _SIGNS_OF_A_RUN):
            raise RlfbError(f"{self.path} already holds a run. Use resume={self.path}, or another hydra.run.dir.")

    def claim(self) -> None:
        """For a new run. One that was killed before it had a `run.json` cannot be resumed, so it gives way."""
        if self._starting.exists() and not (self.path / "run.json").exists():
            self.clear_unbegun()
        self.check_unused()
        self._starting.touch()

    def clear_unbegun(self) -> None:
        """Delete what a run writes before its `run.json`. No label has been asked for by then."""
        for path in [path for pattern in _BEFORE_A_RUN_BEGINS for path in self.path.glob(pattern)]:
            path.unlink()

    def create(self, run_id: str, overrides: list[str]) -> None:
        about = {"format_version": FORMAT_VERSION, "id": run_id, "overrides": overrides}
        self._write_json("run.json", about | {"versions": _installed_versions(), "git": _git_state()})
        self._starting.unlink(missing_ok=True)

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        write_text(self.path / name, json.dumps(content, indent=2) + "\n")

    def _read(self, name: str, limit: int = MAX_TEXT_BYTES) -> dict[str, Any]:
        path = self.path / name
        try:
            check_size(path, limit)
            data = path.read_bytes()
            content = json.loads(data) if path.suffix == ".json" else _load_yaml(data)
            if not isinstance(content, dict):
                raise ValueError("it does not hold keys and values")
        except FileNotFoundError as error:
            raise RlfbError(f"{self.path} is not a run folder: it has no {name}.") from error
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            raise RlfbError(f"Cannot read {path}: {error}") from error
        return content

    def about(self) -> dict[str, Any]:
        about = self._read("run.json")
        check_version(f"The run folder {self.path}", about.get("format_version"), FORMAT_VERSION)
        return about

    def read_config(self) -> dict[str, Any]:
        """As plain values: nothing in it is interpolated."""
        self.about()
        return self._read("config.yaml")

    def write_config(self, values: dict[str, Any]) -> None:
        unshared = json.loads(json.dumps(values))  # or YAML would write aliases
        write_text(self.path / "config.yaml", yaml.safe_dump(unshared, sort_keys=False, allow_unicode=True))

    def read_result(self) -> Result:
        try:
            return _RESULT.validate_python(self._read("result.json") | {"path": self.path})
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors()[:3])
            raise RlfbError(f"Cannot read {self.path / 'result.json'}: {faults}") from error

    def write_episodes(self, metrics: list[dict[str, float]], traces: list[dict[str, Any]]) -> None:
        """Of the final evaluation: every episode's metrics, and the env's traces of the first few."""
        names = list(dict.fromkeys(name for episode in metrics for name in episode))
        rows = [[i, *map(episode.get, names)] for i, episode in enumerate(metrics)]
        write_table(self.path / "episodes.csv", ["episode", *names], rows)
        if traces:
            write_text(self.path / "traces.json", json.dumps({"episodes": traces}))

    def read_traces(self) -> list[dict[str, Any]]:
        return self._read("traces.json", 2**24).get("episodes", []) if (self.path / "traces.json").exists() else []

    def write_result(self, result: Result) -> None:
        self._write_json("result.json", {key: value for key, value in asdict(result).items() if key != "path"})
