"""Which runs are repeats of one another, and what to call each group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from rlfb.data.folder import SIMULATED
from rlfb.data.groups import Group, Run
from rlfb.data.identity import INCIDENTAL
from rlfb.data.later import value_before
from rlfb.errors import ConfigError, suggest

BUDGETS = ("total_timesteps", "n_queries")
_NOT_SETTINGS = (*INCIDENTAL, "seed", "experiment")
"""They do not change what a run is a sample of."""
SCORING = ("eval.seed", "eval.deterministic", "eval.max_steps")
# Okabe and Ito's colours, which people with any common colour blindness tell apart, then Paul Tol's.
COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#999933",
    "#882255",
    "#44aa99",
    "#aa4499",
    "#661100",
]
BASELINE_COLOUR = "#555555"


def value_of(run: Run, key: str) -> Any:
    return run.result.condition if key == "condition" else run.config.get(key, value_before(key))


def shown(value: Any) -> str:
    return "null" if value is None else str(value)


def differing_keys(runs: Sequence[Run]) -> list[str]:
    """Settings that are not the same in all of these runs: the condition, those that were typed, names, the rest."""
    typed = {key for run in runs for name in run.typed for key in (name, f"{name}.name")}
    keys = [
        key
        for key in dict.fromkeys(["condition", *(key for run in runs for key in run.config)])
        if key.partition(".")[0] not in _NOT_SETTINGS
        and (not key.startswith("eval.") or key in SCORING)
        and any(value_of(run, key) != value_of(runs[0], key) for run in runs)
    ]
    return sorted(keys, key=lambda key: (key != "condition", key not in typed, not key.endswith(".name")))


def split[T](items: Iterable[T], key_of: Callable[[T], Hashable]) -> list[list[T]]:
    parts = defaultdict(list)
    for item in items:
        parts[key_of(item)].append(item)
    return list(parts.values())


def setting_name(key: str, value: Any) -> str:
    return shown(value) if key == "condition" and value is not None else f"{key.removesuffix('.name')}={shown(value)}"


def _by_what_differs(runs: list[Run], names: list[str]) -> list[tuple[list[str], list[Run]]]:
    """Split on the first key that differs, and so on within each part, so that a name has only the keys it needs."""
    keys = [key for key in differing_keys(runs) if key != "hyperparams" or "hyperparams" in runs[0].typed]
    # Within a condition, budgets part runs only where they were swept, which a repeated seed shows.
    if runs[0].result.condition and len({run.result.seed for run in runs}) == len(runs):
        keys = [key for key in keys if not key.endswith(BUDGETS)]
    if not keys:
        return [(names, runs)]
    return [
        group
        for part in split(runs, lambda run: shown(value_of(run, keys[0])))
        for group in _by_what_differs(part, [*names, setting_name(keys[0], value_of(part[0], keys[0]))])
    ]


def full_keys(by: Sequence[str], runs: Sequence[Run]) -> list[str]:
    known = {"condition", *(key for run in runs for key in run.config)}
    keys = [f"{key}.name" if f"{key}.name" in known else key for key in by]
    if unknown := [key for key in keys if key not in known]:
        hint = "The report's table of differences lists the keys that vary."
        raise ConfigError(*(f"--by {key}: no run has that setting. {suggest(key, known, hint)}" for key in unknown))
    return keys


def group_runs(runs: list[Run], by: Sequence[str]) -> list[Group]:
    """Runs of one env. Simulated stand-ins are never pooled with the people that they stand in for."""
    named = []
    for alike in split(runs, lambda run: run.result.simulated):
        if by:
            parts = split(alike, lambda run: tuple(shown(value_of(run, key)) for key in by))
            named += [([setting_name(key, value_of(part[0], key)) for key in by], part) for part in parts]
        else:
            has_conditions = any(run.result.condition for run in runs)
            for part in split(alike, lambda run: (run.result.condition, run.role)):
                names = [part[0].result.condition or "no condition"] * has_conditions
                named += _by_what_differs(part, names + [part[0].role] * bool(part[0].role))
    position = {id(run): i for i, run in enumerate(runs)}
    groups = []
    for names, members in sorted(named, key=lambda item: position[id(item[1][0])]):
        result = members[0].result
        label = ", ".join(names) or f"algo={result.algo}, reward={result.reward}"
        label += SIMULATED * (result.simulated and SIMULATED not in label)
        completed = [run for run in members if run.result.status == "completed"]
        groups.append(Group(label, completed, [run for run in members if run.result.status != "completed"]))
    return groups


def find_baseline(groups: Sequence[Group], wanted: str | None) -> Group | None:
    """The group of that name; by default one called BL, baseline or control, or on the env's reward, or the first."""
    scored = [group for group in groups if group.runs]
    if wanted is not None:
        names = (wanted, wanted + SIMULATED)
        return next((g for g in scored if g.label in names or g.label.partition("=")[2] in names), None)
    is_named = [g for g in scored if g.label.partition(",")[0].lower() in ("bl", "baseline", "control")]
    return next(iter([*is_named, *(g for g in scored if g.runs[0].result.reward == "env"), *scored]), None)
