"""The same comparison as a Weights & Biases report."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

from rlfb.data.groups import Group, Run
from rlfb.data.trust import is_trusted
from rlfb.errors import RlfbError
from rlfb.reports.comparison import Comparison
from rlfb.wandb_account import is_logged_in, quieten


def _is_logged(run: Run) -> bool:
    """The id goes into a filter expression, so one that W&B could not have given is not used."""
    place = run.result.wandb or {}
    return bool(re.fullmatch(r"[\w-]+", place.get("id", ""), re.ASCII) and place.get("project"))


def sync_advice(runs: Sequence[Run]) -> str | None:
    """How to upload those of the runs that are only on this machine."""
    files = [path for run in runs for path in sorted(run.folder.path.glob("wandb/offline-run-*/*.wandb"))]
    waiting = [str(path.parent) for path in files if not path.with_name(f"{path.name}.synced").exists()]
    if not waiting:
        return None
    told = f"{len(waiting)} W&B runs are offline, and a W&B report shows them only once they are uploaded:"
    return f"{told}\n  {shlex.join(['wandb', 'sync', *waiting])}"


def _run_sets(group: Group, default_entity: str) -> list[Any]:
    import wandb_workspaces.reports.v2 as wr

    by_project: dict[tuple[str, str], list[str]] = {}
    for place in [run.result.wandb or {} for run in group.runs if _is_logged(run)]:
        by_project.setdefault((place.get("entity") or default_entity, place["project"]), []).append(place["id"])
    return [
        wr.Runset(entity, project, group.label, filters=f"ID in {ids!r}", groupby=["config.condition"])
        for (entity, project), ids in by_project.items()
    ]


def _blocks(comparison: Comparison, entity: str, home: tuple[str, str]) -> list[Any]:
    import wandb_workspaces.reports.v2 as wr

    run_sets = [run_set for group in comparison.drawn for run_set in _run_sets(group, entity)]
    for run_set in run_sets:
        if (run_set.entity, run_set.project) == home:  # which need not exist yet, if all runs are still offline
            run_set.entity = run_set.project = ""
    over_runs: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}
    panels: list[Any] = []
    for metric in comparison.key_metrics:
        panels.append(wr.LinePlot(title=metric, x="env_steps", y=[f"eval/{metric}"], **over_runs))
        panels.append(wr.BarPlot(title=f"final {metric}", metrics=[f"eval/{metric}"], **over_runs))
    panels.append(wr.MediaBrowser(title="after training", media_keys=["videos/after"], num_columns=4))
    table = [wr.H1(comparison.title), wr.CodeBlock(comparison.as_text(), language=None)]
    return table + [wr.P("The panels show means with standard errors."), wr.PanelGrid(run_sets, panels=panels)] * bool(
        run_sets
    )


def home_of(place: dict[str, str], default_entity: str) -> tuple[str, str]:
    """The run's entity and project, but someone else's run must not send the report to their account."""
    entity = place.get("entity", "")
    is_ours = entity and (entity == os.environ.get("WANDB_ENTITY") or is_trusted("wandb.entity", entity))
    return entity if is_ours else default_entity, place["project"]


def publish(title: str, comparisons: Sequence[Comparison]) -> str:
    """Save the report in the first run's project, and return its link."""
    places = [run.result.wandb or {} for c in comparisons for g in c.drawn for run in g.runs if _is_logged(run)]
    if not places:
        raise RlfbError("There is no W&B report to make: no completed run was logged to W&B (see wandb.mode).")
    quieten()
    try:
        if not is_logged_in():
            raise PermissionError("you are not logged in. Run `wandb login`, then this command again.")
        import wandb
        import wandb_workspaces.reports.v2 as wr

        entity = wandb.Api().default_entity or ""
        home = home_of(places[0], entity)
        blocks = [block for comparison in comparisons for block in _blocks(comparison, entity, home)]
        return wr.Report(home[1], home[0], title=title, blocks=blocks, width="fluid").save().url
    except Exception as error:
        raise RlfbError(f"The W&B report was not saved: {error}") from error
