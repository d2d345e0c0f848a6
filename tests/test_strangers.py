"""Someone else's run folder imports, sends and writes nothing of its own choosing, unless the user allows that."""

import re
import shutil
from contextlib import closing

import pytest
import yaml
from helpers import resume
from stored_files import SAMPLES, replace_in

import rlfb
from rlfb import registry
from rlfb.cli import main
from rlfb.config.stored import open_stored, remember_as_trusted
from rlfb.data.folder import RunFolder
from rlfb.data.labels import LabelStore
from rlfb.data.nested import merged
from rlfb.reports.wandb_report import home_of

MORE = "total_timesteps=1000"
NEEDS_TRUST = {"id", "kwargs", "wrappers", "python", "scenario", "options", "text_model", "host", "url", "video_dir"}
NAMES_A_COMPONENT = {"policy", *registry.COMPONENTS, *(f"{kind}_kwargs" for kind in registry.COMPONENTS)}
IS_READ_AS_DATA = {"init", "model", "weights", "demonstrations", "demonstrator", "labels", "path", "model_dir"}
IS_READ_AS_DATA |= {"data_dir", "descriptions"}
IS_ONLY_A_WORD = {"keys", "trainable", "ent_coef", "baseline", "tastes", "view", "instruction"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("RLFB_STATE_DIR", str(tmp_path / "state"))
    return shutil.copytree(SAMPLES / "v1_pendulum_sac", tmp_path / "run")


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "marker").write_text("mine")
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"marker": "mine"}


def test_every_setting_that_takes_text_has_been_judged():
    """If this fails for a new setting that can name code, an address or a place to write, add it to trusted_keys."""
    built_in = [c for kind in registry.COMPONENTS.values() for c in kind.values() if isinstance(c.target, str)]
    takes_text = {
        name
        for component in built_in
        for name, field in component.schema.model_fields.items()
        if re.search(r"\b(str|Any|Path)\b", str(field.annotation))
    }
    assert takes_text == NEEDS_TRUST | (NAMES_A_COMPONENT & takes_text) | IS_READ_AS_DATA | IS_ONLY_A_WORD


def in_a_mix(**values):
    return {"name": "mix", "weights": {"env": 1, "preference": 1}, "preference": values}


@pytest.mark.parametrize(
    ("key", "section"),
    [
        *(("env.id", {"name": name, "id": "theirs:Env-v0"}) for name in ("gym", "atari", "dmc")),
        *(("env.wrappers", {"name": name, "wrappers": [{"_target_": "theirs.wrap"}]}) for name in ("atari", "dmc")),
        ("env.kwargs", {"name": "gym", "kwargs": {"env_id": "theirs:Env-v0"}}),
        ("env.kwargs", {"name": "dmc", "kwargs": {"more": [{"log": "../outside"}]}}),
        *(("env.python", {"name": name, "python": "theirs"}) for name in ("dmlab", "minerl_findcave")),
        ("env.python", {"name": "minerl_waterfall", "python": "theirs"}),
        ("env.scenario", {"name": "dmlab", "scenario": "../theirs"}),
        ("env.text_model", {"name": "tiles", "text_model": "theirs/model"}),
        ("reward.preference.teacher_kwargs.host", in_a_mix(teacher="human", teacher_kwargs={"host": "0.0.0.0"})),
        ("reward.preference.teacher_kwargs.url", in_a_mix(teacher="pref_collect", teacher_kwargs={"video_dir": "."})),
        ("wandb.entity", {"entity": "theirs"}),
    ],
)
def test_a_setting_that_names_code_or_a_destination_needs_trust(run, key, section):
    section = {"id": "Env-v0"} | section if key in ("env.wrappers", "env.kwargs") else section
    values = RunFolder(run).read_config() | {key.partition(".")[0]: section}
    with pytest.raises(rlfb.RlfbError, match=f"{key}=.*--trust"):
        open_stored(values, run, trust=False, for_training=False)


def test_plain_arguments_and_those_that_the_user_has_run_need_none(run):
    stored = RunFolder(run).read_config()
    open_stored(merged(stored, {"env": {"kwargs": {"g": 9, "render_mode": "rgb_array"}}}), run, False)
    remember_as_trusted(values := merged(stored, {"env": {"kwargs": {"render_mode": "not/plain"}}}))
    with pytest.warns(UserWarning, match="not/plain"):
        open_stored(values, run, False)


def test_typing_other_arguments_does_not_vouch_for_the_stored_ones(run):
    replace_in(run / "config.yaml", "  kwargs: {}", "  kwargs: {log: ../outside}")
    with pytest.raises(rlfb.RlfbError, match="trust=true"):
        resume(run, f"{MORE} env.kwargs={{}}")


def test_a_wandb_report_goes_only_to_an_entity_that_the_user_has_chosen(run):
    place = {"entity": "lab", "project": "rlfb"}
    assert home_of(place, "me") == ("me", "rlfb")
    remember_as_trusted(merged(RunFolder(run).read_config(), {"wandb": place}))
    assert home_of(place, "me") == ("lab", "rlfb")


def test_nothing_in_a_stored_config_is_interpolated(run, monkeypatch):
    monkeypatch.setenv("RLFB_MARKER", "secret")
    values = RunFolder(run).read_config() | {"condition": "${oc.env:RLFB_MARKER}"}
    (run / "config.yaml").write_text(yaml.safe_dump(values))
    assert open_stored(RunFolder(run).read_config(), run, False).config.condition == "${oc.env:RLFB_MARKER}"


@pytest.mark.parametrize("name", ["videos", "wandb", "more.safetensors", "checkpoints/.latest.safetensors.partial"])
def test_training_follows_no_link_out_of_the_folder(run, outside, name):
    (run / name).symlink_to(outside / "marker" if "." in name else outside)
    with pytest.raises(rlfb.RlfbError, match=f"{name} is a link.*trust=true"):
        resume(run, MORE)


def test_a_trusted_run_may_keep_its_checkpoints_elsewhere(run, outside, tmp_path):
    shutil.move(run / "checkpoints", tmp_path / "scratch")
    (run / "checkpoints").symlink_to(tmp_path / "scratch")
    (run / ".result.json.partial").symlink_to(outside / "marker")
    steps = RunFolder(run).read_result().env_steps
    assert main(["eval", str(run), "--episodes", "1"]) == 0
    assert resume(run, f"total_timesteps={steps + 2} trust=true").env_steps > steps


@pytest.mark.parametrize(("verb", "name"), [("record", "videos"), ("report", "report"), ("export", "export")])
def test_no_command_writes_through_a_link_unasked(tmp_path, outside, capsys, verb, name):
    run = shutil.copytree(SAMPLES / ("v1_findcave_ppo" if verb == "export" else "v1_pendulum_sac"), tmp_path / "run")
    (run / name).symlink_to(outside)
    assert main([verb, str(run)]) == 1 and "by a link" in capsys.readouterr().err


def test_no_ranking_is_written_through_a_link(run, outside, capsys):
    (run / "rankings").symlink_to(outside)
    assert main(["label", str(run), str(run)]) == 1 and "by a link" in capsys.readouterr().err


def test_a_linked_label_store_is_only_read(run, tmp_path):
    before = (mine := (run / "labels.sqlite").rename(tmp_path / "mine.sqlite")).read_bytes()
    (run / "labels.sqlite").symlink_to(mine)
    with closing(LabelStore(run / "labels.sqlite")) as store, pytest.raises(rlfb.RlfbError, match="is a link"):
        store.withdraw(store.answers()[0].query, "", "")
    assert mine.read_bytes() == before


def test_a_journal_cannot_have_sqlite_delete_another_file(run, outside):
    mark, name = bytes.fromhex("d9d505f920a163d7"), bytes(outside / "marker")
    header = mark + b"".join(n.to_bytes(4) for n in (0, 0, 14, 512, 4096))
    ending = name + len(name).to_bytes(4) + sum(name).to_bytes(4) + mark
    (run / "labels.sqlite-journal").write_bytes(header.ljust(516, b"\0") + ending)
    with pytest.raises(rlfb.RlfbError, match="journal was not written by rlfb"):
        LabelStore(run / "labels.sqlite")
