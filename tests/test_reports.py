import csv
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.stats
from helpers import NAVIGATION, QUICK, command
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from rlfb.cli import main
from rlfb.data import statistics
from rlfb.data.folder import Result, RunFolder
from rlfb.data.nested import unflatten
from rlfb.reports import figures
from rlfb.reports.comparison import compare
from rlfb.reports.curves import on_common_steps
from rlfb.reports.runs import read_runs

SCORES = st.lists(st.integers(-20, 20), min_size=1, max_size=30).map(lambda values: np.array(values, float))


def fake_run(root, score, seed=0, condition=None, config=None, **fields):
    folder = RunFolder(root / str(len(list(root.iterdir()))))
    folder.path.mkdir()
    folder.create(folder.path.name, [f"{key}=" for key in config or ()])
    folder.write_config(unflatten({"seed": seed, "algo.name": "ppo", "condition": condition, **(config or {})}))
    result = Result(folder.path, "completed", "gym", "gymnasium", "ppo", "env", condition, seed, env_steps=100)
    result.final, result.lower_is_better = {"true_return": score, "cost": score, "n_episodes": 5}, ["cost"]
    vars(result).update(fields)
    folder.write_result(result)
    folder.metrics.write_text(f"env_steps,eval/true_return\n0,0\n50,\n100,{score}\n")
    return folder.path


def groups_of(root, *by):
    return [{g.label: len(g.runs) for g in c.groups} for c in compare(read_runs([root])[0], by)]


def notes_of(root, *by):
    return "\n".join(note for c in compare(read_runs([root])[0], by) for note in c.notes())


@given(SCORES, SCORES)
def test_point_estimates_equal_scipys(ours, theirs):
    assert statistics.iqm(ours) == pytest.approx(scipy.stats.trim_mean(ours, 0.25))
    expected = scipy.stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic / (len(ours) * len(theirs))
    assert statistics.probability_of_improvement(ours, theirs).value == pytest.approx(expected)


def test_intervals_equal_scipys_within_sampling_noise():
    ours, theirs = np.random.default_rng(0).exponential([[1.5], [1]], (2, 25))

    def interval(function, *samples):
        return scipy.stats.bootstrap(
            samples, function, n_resamples=50_000, method="percentile", rng=0
        ).confidence_interval

    def improvement(x, y, axis):
        return (x[..., :, None] > y[..., None, :]).mean((-1, -2))

    iqm = interval(lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis), ours)
    np.testing.assert_allclose(statistics.estimate(statistics.iqm, ours)[1:], iqm, rtol=0.03)
    np.testing.assert_allclose(statistics.estimate(statistics.mean, ours)[1:], interval(np.mean, ours), rtol=0.03)
    np.testing.assert_allclose(statistics.mean_band(ours[:, None])[:, 0], interval(np.mean, ours), rtol=0.03)
    found = statistics.probability_of_improvement(ours, theirs)[1:]
    np.testing.assert_allclose(found, interval(improvement, ours, theirs), rtol=0.03)


def test_statistics_worked_out_by_hand():
    assert statistics.iqm(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    # Of three runs, all the same one is drawn 1 time in 27, which is more than 2.5%.
    assert statistics.estimate(statistics.mean, np.array([1.0, 2, 6])) == (3, 1, 6)
    assert statistics.estimate(statistics.mean, np.array([1.0, 2])) == (1.5, None, None)
    assert statistics.probability_of_improvement(np.array([1, 3]), np.array([1, 2])) == (0.625, None, None)


def test_curves_stop_where_the_shortest_run_does():
    steps, values = on_common_steps([np.array([[0, 10, 20], [0, 1, 9]]), np.array([[0, 5, 10], [4, 2, 2]])])
    assert steps.tolist() == [0, 5, 10] and values.tolist() == [[0, 0.5, 1], [4, 2, 2]]


def test_a_report_has_the_right_numbers_in_each_metrics_direction(tmp_path, capsys):
    for seed, (ours, theirs) in enumerate([(4, 1), (5, 2), (9, 5)]):
        fake_run(tmp_path, ours, seed, "VR", reward_model="same")
        fake_run(tmp_path, theirs, seed, "BL")
    fake_run(tmp_path, 99, 3, "VR", status="failed", error="NaN")
    for _ in range(2):  # its own folder is neither read as a run nor in the way
        assert main(["report", str(tmp_path)]) == 0
    with (tmp_path / "report" / "summary.csv").open() as file:
        rows = {(row["group"], row["metric"]): row for row in csv.DictReader(file)}
    row = rows["VR", "true_return"]
    assert [row[key] for key in ("n_runs", "n_unfinished", "mean", "mean_low", "mean_high", "baseline")] == [
        *("3", "1", "6.0", "4.0", "9.0", "BL")
    ]
    assert float(row["p_improvement"]) == pytest.approx(7.5 / 9) == 1 - float(rows["VR", "cost"]["p_improvement"])
    said = capsys.readouterr().out
    assert "VR: 1 failed" in said and "share one reward model within: VR." in said and "Skipped" not in said
    assert (tmp_path / "report" / "figures" / "curve_true_return.pdf").read_bytes().startswith(b"%PDF")


def test_runs_are_grouped_by_the_fewest_keys_that_tell_them_apart(tmp_path):
    for seed in range(2):
        fake_run(tmp_path, 1, seed, config={"algo.name": "dqn", "algo.tau": 1, "threads": seed})
        for rate in (0.1, 0.2):
            fake_run(tmp_path, 1, seed, config={"algo.learning_rate": rate})
    names = ["algo=dqn", "algo=ppo, algo.learning_rate=0.1", "algo=ppo, algo.learning_rate=0.2"]
    assert groups_of(tmp_path) == [dict.fromkeys(names, 2)]
    assert groups_of(tmp_path, "algo") == [{"algo=dqn": 2, "algo=ppo": 4}]
    assert "algo=ppo pools runs whose settings differ: algo.learning_rate" in notes_of(tmp_path, "algo")
    assert "Too few runs for an interval" in notes_of(tmp_path)


def test_a_condition_is_split_by_other_settings_but_unequal_budgets_are_only_pointed_out(tmp_path):
    for seed in range(2):
        fake_run(tmp_path, 1, seed, "A", {"reward.balance": seed})
        fake_run(tmp_path, 1, seed, "B", {"total_timesteps": 100 + 100 * seed}, env_steps=100 + 100 * seed)
    assert groups_of(tmp_path) == [{"A, reward.balance=0": 1, "B": 2, "A, reward.balance=1": 1}]
    assert "Unequal budgets of env steps" in notes_of(tmp_path) and "B has 100 to 200" in notes_of(tmp_path)


def test_backends_and_simulated_people_are_never_pooled_with_real_ones(tmp_path):
    fake_run(tmp_path, 1, 0, "VR")
    fake_run(tmp_path, 1, 1, "VR (simulated)", simulated=True)
    fake_run(tmp_path, 1, 2, "VR", env_backend="other")
    assert groups_of(tmp_path, "algo") == [{"algo=ppo": 1, "algo=ppo (simulated)": 1}, {"algo=ppo": 1}]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("result.json", '{"status": "compl', "result.json"),
        ("result.json", '{"status": "completed", "seed": "x"}', "result.json: env"),
        ("result.json", None, "no result.json"),
        ("run.json", '{"format_version": 99}', "Upgrade"),
        ("metrics.csv", "env_steps,eval/true_return\n1", "cut short"),
        ("config.yaml", "a: &a [1]\nb: *a", "alias"),
        ("config.yaml", "!!python/object/apply:os.getcwd []", "config.yaml"),
    ],
)
def test_a_half_written_or_foreign_folder_is_skipped_with_its_reason(tmp_path, name, content, reason):
    shutil.copytree(fake_run(tmp_path, 1), tmp_path / "copy")
    path = fake_run(tmp_path, 2, 1) / name
    path.unlink() if content is None else path.write_text(content)
    (tmp_path / "photos").mkdir()
    runs, (broken, copy, foreign), *_ = read_runs([tmp_path, tmp_path / "0"])
    assert len(runs) == 1 and reason in broken and "is a copy" in copy and "photos is not a run folder" in foreign


@pytest.mark.parametrize(
    "text",
    [
        "env_steps;eval/true_return;train/loss\r\n0;-1,5;\r\n100;;3\r\n200;2,5E-01;1\r\n",
        "\ufeffMy run\n\nENV_STEPS\tEVAL/TRUE_RETURN\n200\t0.25\n0\t-1.5\n\t\n",
        'env_steps,eval/true_return\n0,"-1,5"\n200.0,0.25,\n',
    ],
)
def test_metrics_read_the_same_after_a_spreadsheet_has_saved_them(tmp_path, text):
    path = fake_run(tmp_path, 1) / "metrics.csv"
    path.write_bytes(text.encode())
    (run,), skipped, *_ = read_runs([tmp_path])
    assert not skipped and run.curves["eval/true_return"].tolist() == [[0, 200], [-1.5, 0.25]]


def test_names_stay_text(tmp_path, capsys):
    name = "=1+1 <script>alert(1)</script> $\\bad{$ {{7*7}} \x1b[2J"
    fake_run(tmp_path, 1, 0, name, {"<b>": "<i>"}, final={"true_return": 1, "../<u>": 2})
    fake_run(tmp_path, 1, 0, "_B", status="failed", error=name)
    assert main(["report", str(tmp_path)]) == 0
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "report" / "report.html").read_text())
    assert name in texts and not tags & {"script", "b", "i", "u"} and "\x1b" not in capsys.readouterr().out
    for table in ("summary.csv", "runs.csv"):
        with (tmp_path / "report" / table).open() as file:
            assert next(csv.DictReader(file))["group"] == f"'{name}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--by conditon", "Did you mean condition"), ("--baseline B", "Choose from: A"), ("--out {}/0", "did not write")],
)
def test_bad_options_are_refused(tmp_path, capsys, arguments, message):
    (fake_run(tmp_path, 1, 0, "A") / "summary.csv").write_text("mine")
    assert main(["report", str(tmp_path), *arguments.format(tmp_path).split()]) != 0
    assert message in capsys.readouterr().err and (tmp_path / "0" / "summary.csv").read_text() == "mine"


def test_the_study_from_sweep_to_page(tmp_path):
    job = f"-m {QUICK} {NAVIGATION} condition=VR,BL reward.simulated_queries=20 video.n_episodes=1"
    done = command(f"{job} hydra.sweep.dir={tmp_path}")
    assert done.returncode == 0 and "P(beats BL)" in done.stdout and f"rlfb report {tmp_path}" in done.stdout
    assert main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report" / "report.html").read_text()
    assert page.count("data:video/mp4") == 2 and "Safety against efficiency" in page and "Paths in evaluation" in page
    assert "VR (simulated)" in page and 'src="http' not in page
    (tmp_path / "0" / "traces.json").write_text(json.dumps({"episodes": [{}]}))
    assert main(["report", str(tmp_path)]) == 0
    assert "own figures are missing" in (tmp_path / "report" / "report.html").read_text()


def pendulum_run(root, score, seed, n_labels=0, config=None, start=-1200, **fields):
    reward = "preference" if n_labels else "env"
    config = {"reward.name": reward, "total_timesteps": 100} | (config or {})
    config |= {"reward.n_queries": n_labels} if n_labels else {}
    fields |= {"reward": reward, "labels": {"answered": n_labels}, "initial": {"true_return": start}}
    return fake_run(root, score, seed, fields.pop("condition", None), config, **fields)


def shares_of(root, *by):
    (comparison,) = compare(read_runs([root])[0], by)
    return {c.label: {p.n_labels: p.share and p.share.value for p in c.points} for c in comparison.label_curves}


@given(SCORES, SCORES, st.integers(-999, 999), st.integers(1, 9))
def test_a_share_is_the_same_whatever_the_sign_and_unit_of_returns(ours, gains, shift, scale):
    start = gains[::-1]
    end = start + np.abs(gains) + 1
    share = statistics.share_of_gain(ours, start, end)
    assert statistics.share_of_gain(*((x + shift) * scale for x in (ours, start, end))) == pytest.approx(share)
    assert [statistics.share_of_gain(x, start, end).value for x in (start, end)] == pytest.approx([0, 1])
    assert statistics.share_of_gain(ours, end, start) is None


def test_a_shares_interval_counts_the_references_noise_too():
    ours, end = np.random.default_rng(0).normal([[-600], [-200]], [[30], [200]], (2, 20))

    def share(x, y, axis):
        return (scipy.stats.trim_mean(x, 0.25, axis) + 1200) / (scipy.stats.trim_mean(y, 0.25, axis) + 1200)

    expected = scipy.stats.bootstrap((ours, end), share, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(statistics.share_of_gain(ours, np.full(20, -1200.0), end)[1:], expected, rtol=0.01)
    assert statistics.share_of_gain(ours, np.zeros(3), np.array([-1.0, 1, 9])).low is None


def test_label_budgets_are_joined_into_curves_of_shares(tmp_path, capsys):
    for seed in range(3):
        pendulum_run(tmp_path, -200, seed)
        pendulum_run(tmp_path, -100, seed, config={"algo.name": "sac"}, algo="sac")
        pendulum_run(tmp_path, -100, seed, config={"total_timesteps": 900}, env_steps=900)
        pendulum_run(tmp_path, -700 + 100 * (seed - 1), seed, 10, {"reward.teacher": "oracle"})
        pendulum_run(tmp_path, -200, seed, 40, {"reward.teacher": "oracle", "total_timesteps": 300}, env_steps=300)
        pendulum_run(tmp_path, -1450, seed, 10, {"reward.teacher": "=noisy"})
    assert shares_of(tmp_path) == {"reward.teacher=oracle": {10: 0.5, 40: 1}, "reward.teacher==noisy": {10: -0.25}}
    assert main(["report", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "50% [40%, 60%]" in said and "another number of env steps in: reward.teacher=oracle." in said
    with (tmp_path / "report" / "share_by_labels.csv").open() as file:
        row = next(csv.DictReader(file))
    keys = ("labels", "share", "share_low", "share_high", "untrained_return", "reference_return", "reference_env_steps")
    assert [float(row[key]) for key in keys] == [10, 0.5, 0.4, 0.6, -1200, -200, 100]
    assert "Hollow: not the same number" in (tmp_path / "report" / "report.html").read_text()
    assert (tmp_path / "report" / "figures" / "share_by_labels.pdf").exists()


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"few": 10, "many": 40}, {"few / many": [10, 40]}),
        ({"a10": 10, "b10": 10, "a40": 40, "b40": 40}, {"a10 / a40": [10, 40], "b10 / b40": [10, 40]}),
        ({"p1": 10, "p2": 10}, {"p1": [10], "p2": [10]}),
    ],
)
def test_conditions_are_joined_but_never_pooled(tmp_path, conditions, expected):
    for condition, n_labels in conditions.items():
        pendulum_run(tmp_path, -700, 0, n_labels, {"reward.n_rounds": n_labels}, condition=condition)
    assert {label: list(points) for label, points in shares_of(tmp_path).items()} == expected


def test_budgets_that_a_group_pools_are_still_points_of_their_own(tmp_path):
    for n_labels, score in ((0, -200), (10, -700), (40, -450)):
        pendulum_run(tmp_path, score, 0, n_labels)
    assert shares_of(tmp_path, "algo") == {"reward=preference": {10: 0.5, 40: 0.75}}


def test_without_a_fitting_reference_the_report_says_what_to_run(tmp_path):
    folder = RunFolder(pendulum_run(tmp_path, -700, 0, 10, {"env.id": "Pendulum-v1", "env.max_episode_steps": 50}))
    folder.create("id", ["env.id=Pendulum-v1", "reward=preference", "reward.n_queries=10", "algo.net_arch=[8, 8]"])
    start = "rlfb train -m env=gym algo=ppo reward=env"
    assert f"{start} env.id=Pendulum-v1 'algo.net_arch=[8, 8]' total_timesteps=100 seed=0," in notes_of(tmp_path)
    pendulum_run(tmp_path, -200, 0, config={"env.id": "Pendulum-v1", "env.max_episode_steps": 200})
    assert f"{start} ++env.max_episode_steps=50 " in notes_of(tmp_path)
    pendulum_run(tmp_path, -1300, 0, config={"env.id": "Pendulum-v1", "env.max_episode_steps": 50})
    assert "no better after training than before" in notes_of(tmp_path)
    assert shares_of(tmp_path) == {"reward=preference": {10: None}}


def test_a_figure_takes_what_the_small_font_lacks_from_the_whole_one(tmp_path, caplog):
    with figures.styled():
        figure = Figure(layout="constrained")
        figure.subplots().set_xlabel("plain Жук")
        figure.suptitle("heavy", fontweight="bold")
        assert figures.save(figure, tmp_path, "one") == ["one.svg", "one.pdf"]
    fonts = set(re.findall(rb"/BaseFont /\w+\+([\w-]+)", (tmp_path / "one.pdf").read_bytes()))
    assert fonts == {b"rlfbSans", b"DejaVuSans", b"DejaVuSans-Bold"} and not caplog.records
