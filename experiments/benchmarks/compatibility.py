"""Write the tables of docs/compatibility.md from what the components declare for validation.

python experiments/benchmarks/compatibility.py
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import any_spaces
import tiny_runs
from tiny_runs import ALGOS, REWARDS, built_in

from rlfb import ConfigError, registry
from rlfb.config.tasks import build_task
from rlfb.config.validate import needs_of
from rlfb.protocols import Task

PAGE = Path(__file__).parents[2] / "docs" / "compatibility.md"
MARK = "<!-- experiments/benchmarks/compatibility.py writes the rest of this page. -->\n"


def _task(observations: str, actions: str) -> Task | None:
    try:
        return build_task(any_spaces.section(observations, actions))
    except ConfigError:
        return None


def _needs(kind: str, section: dict[str, object]) -> set[str]:
    """With those of a mix's parts."""
    component = registry.get(kind, str(section["name"]))
    parts = [part for part in component.settings(section).parts() if part.kind == "reward"]
    return needs_of(component, section).union(*(needs_of(registry.get(kind, part.name)) for part in parts))


def fits(observations: str, actions: str, algo: str, reward: str) -> bool:
    if not (task := _task(observations, actions)):
        return False
    values = tiny_runs.values(algo, reward, Path("any"))
    provided = task.provides() | registry.get("algo", algo).settings(values["algo"]).provides()
    return _needs("algo", values["algo"]) | _needs("reward", values["reward"]) <= provided


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def _code(names: Iterable[str]) -> list[str]:
    return [f"`{name}`" for name in names]


def _tick(does_fit: bool) -> str:
    return "yes" if does_fit else "no"


def _sections() -> Iterator[tuple[str, str]]:
    names = any_spaces.OBSERVATIONS | any_spaces.RARE_OBSERVATIONS
    ends = {name: "accepted" if _task(name, "Discrete") else "refused" for name in names}
    rows = [[end, ", ".join(name for name in names if ends[name] == end)] for end in ("accepted", "refused")]
    yield "Observations", _table(["", "spaces"], rows)

    rows = []
    for name in any_spaces.ACTIONS | any_spaces.RARE_ACTIONS:
        seen_as = type(task.action_space).__name__ if (task := _task("Box", name)) else "refused"
        rows.append([name, seen_as, *(_tick(fits("Box", name, algo, "env")) for algo in ALGOS)])
    yield "Actions and algorithms", _table(["actions", "the policy sees", *_code(ALGOS)], rows)

    rows = []
    for reward in (name for name in REWARDS if name != "mix"):
        ticks = [_tick(any(fits("Box", actions, algo, reward) for actions in ("Box", "Discrete"))) for algo in ALGOS]
        rows.append([f"`{reward}`", *ticks, "; ".join(sorted(needs_of(registry.get("reward", reward))))])
    yield "Rewards and algorithms", _table(["reward", *_code(ALGOS), "needs"], rows)

    parts: dict[tuple[str, str], list[str]] = {}
    for kind in ("teacher", "net", "query", "fragmenter", "loss"):
        for component in built_in(kind):
            if needs := needs_of(component):
                parts.setdefault((kind, "; ".join(sorted(needs))), []).append(component.name)
    rows = [[f"`reward.{kind}`", ", ".join(_code(names)), needs] for (kind, needs), names in parts.items()]
    yield "Parts of a learned reward", _table(["key", "choices", "needs"], rows)


def current_page() -> str:
    tables = "".join(f"\n## {heading}\n\n{table}\n" for heading, table in _sections())
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + tables


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8", newline="\n")
