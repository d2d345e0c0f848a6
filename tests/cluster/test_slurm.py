"""Against real Slurm and PostgreSQL: `make test-cluster`."""

import json
import os
import subprocess

import optuna
from helpers import DIAL, QUICK, RUN, command, wait_until

from rlfb.data.folder import RunFolder
from rlfb.data.search import read_search

SLURM = f"-m {QUICK} {DIAL} eval.every=4 hydra/launcher=submitit_slurm hydra.sweeper.n_jobs=2"
SEARCH = f"{SLURM} env.kwargs.x=interval(0,1) hydra.sweeper.confirm_trials=0"


def start(arguments, folder):
    return subprocess.Popen([*RUN, *arguments.split(), f"hydra.sweep.dir={folder}"])


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def training(run):
    return wait_until(lambda: (run / "metrics.csv").exists() and len((run / "metrics.csv").read_text().split()) > 3)


def states(folder):
    return [trial.state for trial in read_search(folder)[0].trials]


def test_a_grid_is_a_job_array_whose_failed_job_spares_the_rest(tmp_path):
    done = command(f"{SLURM} env.kwargs.fault=null,crash seed=0,1 hydra.sweep.dir={tmp_path}")
    assert done.returncode == 1 and "the dial broke" in done.stdout
    statuses = [json.loads(path.read_text())["status"] for path in sorted(tmp_path.glob("*/result.json"))]
    assert sorted(statuses) == ["completed"] * 2 + ["failed"] * 2


def test_each_job_gets_its_own_preset(tmp_path):
    grid = f"-m {QUICK} env.id=Pendulum-v1 algo=ppo,sac total_timesteps=8 hydra/launcher=submitit_slurm"
    assert command(f"{grid} hydra.sweep.dir={tmp_path}").returncode == 0
    assert [RunFolder(tmp_path / job).read_config()["algo"]["gamma"] for job in "01"] == [0.95, 0.98]


def test_a_search_on_postgres_prunes_confirms_and_keeps_the_password_to_itself(tmp_path):
    url = os.environ["RLFB_TEST_POSTGRES"]
    sweeper = f"hydra.sweeper.storage={url} hydra.sweeper.n_trials=6 hydra.sweeper.confirm_trials=1"
    done = command(f"{SEARCH} env.kwargs.pause=0.05 {sweeper} hydra.sweeper.confirm_seeds=1 hydra.sweep.dir={tmp_path}")
    assert done.returncode == 0, done.stderr
    (study,) = read_search(tmp_path)
    assert set(states(tmp_path)) == {"complete", "pruned"} and list(study.winners[0].scores) == [1000]
    assert len(optuna.load_study(study_name=study.name, storage=url).trials) == 6
    assert "hunter2" not in done.stdout + done.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    refused = command(
        f"{SEARCH} hydra.sweeper.storage={url.replace('hunter2', 'hunter3')} hydra.sweep.dir={tmp_path}/b"
    )
    assert "password authentication failed" in refused.stderr and "hunter3" not in refused.stderr


def test_a_pre_empted_job_resumes_from_its_checkpoint(tmp_path):
    sweeper = f"hydra.sweeper.n_trials=1 hydra.sweeper.storage={tmp_path}/study.log"
    search, run = start(f"{SEARCH} env.kwargs.pause=0.3 {sweeper}", tmp_path), tmp_path / "trials" / "0"
    training(run)
    slurm("sbatch", "--partition=high", "--cpus-per-task=2", "--output=/dev/null", "--wrap=sleep 2")
    wait_until(lambda: "interrupted" in (run / "result.json").read_text())
    assert search.wait(400) == 0 and states(tmp_path) == ["complete"]
    assert "PREEMPTED" in slurm("sacct", "--duplicates", "--format=State%20")
    assert int((run / "log.txt").read_text().partition("Resuming from step ")[2].partition(".")[0]) > 0


def test_a_cancelled_job_fails_its_trial_alone(tmp_path):
    search = start(f"{SEARCH} env.kwargs.pause=0.2 hydra.sweeper.n_trials=2 hydra.sweeper.pruner=null", tmp_path)
    training(tmp_path / "trials" / "0")
    training(tmp_path / "trials" / "1")
    slurm("scancel", slurm("squeue", "--noheader", "--format=%i").split()[0])
    assert search.wait(400) == 0 and sorted(states(tmp_path)) == ["complete", "failed"]


def test_the_same_command_collects_the_jobs_of_a_killed_sweeper(tmp_path):
    arguments = f"{SEARCH} env.kwargs.pause=0.4 hydra.sweeper.n_trials=1"
    first = start(arguments, tmp_path)
    training(tmp_path / "trials" / "0")
    first.kill()
    first.wait()
    assert start(arguments, tmp_path).wait(400) == 0 and states(tmp_path) == ["complete"]
    assert (tmp_path / "trials" / "0" / "log.txt").read_text().count("Evaluating the trained policy") == 1


def test_a_job_that_cannot_be_submitted_costs_no_trial(tmp_path):
    done = command(f"{SEARCH} hydra.launcher.partition=nowhere hydra.sweep.dir={tmp_path}")
    assert done.returncode == 1 and "could not be started" in done.stderr and "partition" in done.stderr
    assert set(states(tmp_path)) == {"running"}
