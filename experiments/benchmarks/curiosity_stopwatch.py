"""A plugin that leaves the seconds which episodic curiosity took, scoring and training, in the run folder."""

import json
import time
from collections import Counter
from typing import Any

from rlfb.rewards.curiosity.episodic import EpisodicCuriosity

_seconds: Any = Counter()


def _time(name: str) -> None:
    method = getattr(EpisodicCuriosity, name)

    def timed(reward: EpisodicCuriosity, argument: Any) -> Any:
        start, result = time.perf_counter(), method(reward, argument)
        _seconds[name] += time.perf_counter() - start
        return result

    setattr(EpisodicCuriosity, name, timed)


def _close(reward: EpisodicCuriosity) -> None:
    (reward._context.folder / "stopwatch.json").write_text(json.dumps(_seconds))


_time("observe")
_time("update")
EpisodicCuriosity.close = _close  # type: ignore[method-assign, assignment]
