import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import FEW_LABELS, QUICK, command, train

from rlfb.data.folder import RunFolder

JOB = (
    f"{QUICK} env.id=toy_envs:Cue-v0 reward=preference {FEW_LABELS} algo.n_steps=8 total_timesteps=256 wandb.mode=auto"
)


@pytest.fixture
def server():
    """A loopback W&B that lets a run start, or refuses everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            mock.requests.append((self.path, body))
            project = {"id": "p", "name": "rlfb", "entity": {"id": "e", "name": "lab"}}
            bucket = {"id": "r", "name": "run", "displayName": "run", "project": project}
            data = {"viewer": {"id": "v", "entity": "lab"}, "upsertBucket": {"bucket": bucket}}
            data["project"] = None
            data["createRunFiles"] = {"runID": "run", "uploadHeaders": [], "files": []}
            data["createArtifact"] = {"artifact": {"id": "a", "state": "COMMITTED", "artifactSequence": {}}}
            data["models"] = {"pageInfo": {"endCursor": None, "hasNextPage": False}, "edges": []}
            data["upsertModel"] = {"project": project, "model": project, "inserted": True}
            data["upsertView"] = {"view": {"id": "VIEW", "spec": "{}"}, "inserted": True}
            reply = json.dumps({"data": data}).encode()
            self.send_response(mock.status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.status, url = [], 200, f"http://127.0.0.1:{mock.server_port}"
        mock.env = os.environ | {"WANDB_BASE_URL": url, "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": url}
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield mock
        mock.shutdown()


def read_back(folder):
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    arguments = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(path)]
    return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout


def test_without_a_login_the_run_is_logged_offline_and_reads_back_whole(tmp_path, server):
    done = command(
        f"{JOB} video.n_episodes=1 condition=A hydra.run.dir={tmp_path}", env=server.env, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0 and "wandb sync" in done.stdout
    assert server.requests == []
    records = read_back(tmp_path)
    expected = [
        '"n_queries":12',
        "env_backend:gymnasium",
        "eval/true_return",
        "reward/heldout_accuracy",
        "videos/before",
        "videos/after",
    ]
    for text in [*expected, "step_000000000256.safetensors", "reward_model.safetensors", "completed"]:
        assert text in records
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/videos/**/*.mp4"))) == 2


def test_a_searchs_trials_are_one_group(tmp_path, server):
    sweeper = "hydra.sweeper.n_trials=2 hydra.sweeper.confirm_trials=0 hydra.sweeper.study_name=mine"
    done = command(f"-m {JOB} algo.gamma=interval(0.9,1) {sweeper} hydra.sweep.dir={tmp_path}", env=server.env)
    assert done.returncode == 0 and server.requests == []
    for number in (0, 1):
        (run,) = [line for line in read_back(tmp_path / "trials" / str(number)).splitlines() if "run_group" in line]
        assert '"mine"' in run and f"trial {number}, seed 0" in run


def test_with_a_key_the_run_goes_online_and_the_key_stays_out_of_the_folder(tmp_path, server):
    key = "k" * 40
    done = command(f"{JOB} hydra.run.dir={tmp_path}", env=server.env | {"WANDB_API_KEY": key})
    assert done.returncode == 0 and "/lab/rlfb/runs/" in done.stdout
    assert "W&B could not" not in done.stdout
    assert any(b"CreateArtifact" in body for _, body in server.requests)
    assert any(path.endswith("file_stream") and b"eval/true_return" in body for path, body in server.requests)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]


def test_a_server_that_refuses_leaves_an_offline_run(tmp_path, server):
    server.status = 401
    done = command(f"{JOB} hydra.run.dir={tmp_path}", env=server.env | {"WANDB_API_KEY": "k" * 40})
    assert "W&B could not go online" in done.stdout and RunFolder(tmp_path).read_result().status == "completed"
    assert "eval/true_return" in read_back(tmp_path)


@pytest.mark.parametrize("failing", ["init", "Run.log", "Run.finish"])
def test_wandb_failing_never_ends_training(tmp_path, monkeypatch, capsys, failing):
    def fail(*args, **kwargs):
        raise RuntimeError("W&B is down")

    monkeypatch.setattr(f"wandb.{failing}", fail)
    assert train(tmp_path, f"{JOB} wandb.mode=offline").status == "completed"
    assert capsys.readouterr().out.count("W&B is down") == 1


def report(folder, env):
    arguments = [sys.executable, "-m", "rlfb", "report", str(folder), "--wandb"]
    return subprocess.run(arguments, capture_output=True, text=True, env=env, stdin=subprocess.DEVNULL, timeout=120)


def test_a_report_is_saved_with_one_run_set_for_each_condition(tmp_path, server):
    runs = [train(tmp_path / name, f"{JOB} wandb.mode=offline condition={name}") for name in ("A", "BL")]
    done = report(tmp_path, server.env)
    assert "wandb sync" in done.stdout and "wandb login" in done.stderr and server.requests == []
    assert (tmp_path / "report" / "report.html").exists()

    done = report(tmp_path, server.env | {"WANDB_API_KEY": "k" * 40})
    assert done.returncode == 0 and "/lab/rlfb/reports/" in done.stdout, done.stderr
    (saved,) = [json.loads(body)["variables"] for _, body in server.requests if b"upsertView" in body]
    (grid,) = [block for block in json.loads(saved["spec"])["blocks"] if block["type"] == "panel-grid"]
    for run, run_set in zip(runs, grid["metadata"]["runSets"], strict=True):
        assert (run_set["name"], run_set["grouping"]) == (
            run.condition,
            [{"section": "config", "name": "condition.value"}],
        )
        assert [other.wandb["id"] in json.dumps(run_set["filters"]) for other in runs] == [
            other is run for other in runs
        ]
    assert "eval/true_return" in saved["spec"] and "P(beats BL)" in saved["spec"]
