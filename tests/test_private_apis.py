"""What rlfb takes from Hydra, Optuna, W&B and torch beyond their interfaces. These fail first when one changes."""

import inspect
import re
from pathlib import Path

import pytest
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf

from rlfb.config.hydra_private import combinations, context_of, outcome_of
from rlfb.config.resolve import make_hydra, parse

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("private", "homes"),
    [
        (r"hydra\._internal|\._return_value", {"rlfb/config/hydra_private.py", "rlfb/config/resolve.py"}),
        (r"ops\.mkldnn", {"rlfb/policies/linear.py"}),
        (r"optuna(\.\w+)*\._|\._(trial|study)_id\b", set()),
        (r"wandb\.sdk|wandb(_workspaces)?(\.\w+)*\._", {"rlfb/wandb_account.py"}),
    ],
)
def test_each_librarys_private_parts_are_used_only_in_their_place(private, homes):
    paths = [*ROOT.glob("rlfb/**/*.py"), *ROOT.glob("hydra_plugins/**/*.py")]
    assert {p.relative_to(ROOT).as_posix() for p in paths if re.search(private, p.read_text("utf-8"))} == homes


def test_a_grid_varies_its_last_key_fastest_so_a_stopped_ones_folders_keep_their_jobs():
    jobs = combinations(parse(["a=0", "+b='x y',[1,2]", "a=range(1,3)"]))
    assert jobs == [["a=1", "+b='x y'"], ["a=1", "+b=[1,2]"], ["a=2", "+b='x y'"], ["a=2", "+b=[1,2]"]]


def test_a_failed_jobs_error_is_read_quietly(capsys):
    job = JobReturn([], status=JobStatus.FAILED)
    job.return_value = error = ValueError()
    assert outcome_of(job) is error and capsys.readouterr().err == ""


def test_a_context_calls_the_configs_callbacks(tmp_path):
    callbacks = {"keep": {"_target_": "hydra.experimental.callbacks.PickleJobInfoCallback"}}
    hydra = {"callbacks": callbacks, "runtime": {"output_dir": str(tmp_path)}, "output_subdir": "kept"}
    config = OmegaConf.create({"hydra": hydra})
    context_of(make_hydra().config_loader, config).callbacks.on_job_start(config=config, task_function=print)
    assert (tmp_path / "kept" / "config.pickle").is_file()


def test_wandb_can_still_look_for_a_key_without_prompting():
    from wandb.sdk.lib import wbauth

    assert {"host", "source", "prompt", "update_session"} <= inspect.signature(
        wbauth.authenticate_session
    ).parameters.keys()
