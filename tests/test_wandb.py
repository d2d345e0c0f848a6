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
        "reward.n_queries",
        "env_backend:gymnasium",
        "eval/true_return",
        "reward/heldout_accuracy",
        "videos/before",
        "videos/after",
    ]
    for text in [*expected, "step_000000000256.safetensors", "reward_model.safetensors", "completed"]:
        assert text in records
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/videos/**/*.mp4"))) == 2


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
