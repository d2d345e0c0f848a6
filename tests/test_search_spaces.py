"""What a search would do, found without training."""

import shlex
from pathlib import Path

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlfb import registry
from rlfb.config.resolve import as_override, parse
from rlfb.config.stored import HOW_THE_GAME_IS_RUN
from rlfb.data.nested import flatten
from rlfb.errors import ConfigError
from rlfb.rewards.preference.settings import DEPENDENT
from rlfb.sweeps.command import sweep
from rlfb.sweeps.dimensions import dimension
from rlfb.sweeps.search import Search
from rlfb.training.launch import resolve

PENDULUM, CARTPOLE = "env.id=Pendulum-v1", "env.id=CartPole-v1"


@pytest.fixture
def plan(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    searches = []
    monkeypatch.setattr(Search, "run", lambda search, *_: searches.append(search))

    def planned(arguments):
        sweep(shlex.split(arguments))
        return searches.pop()

    yield planned
    assert not (tmp_path / "outputs").exists()


def samples(space, n=30):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [space.sample(study.ask()) for _ in range(n)]


@pytest.mark.parametrize(
    ("text", "distribution"),
    [
        ("interval(0,1)", optuna.distributions.FloatDistribution(0, 1)),
        ("tag(log,interval(1e-4,1))", optuna.distributions.FloatDistribution(1e-4, 1, log=True)),
        ("int(tag(log,interval(1,16)))", optuna.distributions.IntDistribution(1, 16, log=True)),
        ("range(2,9,3)", optuna.distributions.IntDistribution(2, 8, step=3)),
        ("range(0,1,0.25)", optuna.distributions.FloatDistribution(0, 1, step=0.25)),
        ("a,'b c',null,2", optuna.distributions.CategoricalDistribution(["a", "b c", None, 2])),
        ("[1,2],[3]", optuna.distributions.CategoricalDistribution(["[1,2]", "[3]"])),
    ],
)
def test_hydras_syntax_means_what_it_does_in_its_own_sweeper(text, distribution):
    assert dimension(parse([f"key={text}"])[0]).distribution == distribution


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b_c"]), inner, max_size=2),
    max_leaves=5,
)


@given(VALUES)
def test_any_value_survives_the_trip_through_an_override(value):
    assert parse([f"key={as_override(value)}"])[0].value() == value


@pytest.mark.parametrize(
    ("arguments", "has", "lacks"),
    [
        (f"{CARTPOLE} algo.gamma=0.9", ["algo.clip_range", "reward.normalize"], ["algo.gamma"]),
        (f"{CARTPOLE} algo=dqn", ["algo.exploration_fraction"], ["algo.tau"]),
        ("experiment=navigation condition=BL", ["algo.action_noise"], ["reward.offset"]),
        ("experiment=navigation condition=VR", ["reward.offset"], ["reward.balance"]),
        ("env=minerl_findcave reward=preference", ["algo.kl_coef", "reward.schedule"], ["algo.net_arch"]),
        ("env=minerl_findcave algo=bc", ["algo.weight_decay"], ["algo.gamma"]),
        (
            f"{PENDULUM} reward=mix reward.weights={{env:1,preference:0.5}}",
            ["reward.weights.preference", "reward.preference.query_kwargs.oversampling", "algo.ent_coef"],
            ["reward.weights.env", "reward.preference.n_queries"],
        ),
        (f"{CARTPOLE} plugins=[{Path(__file__).parent}/toy_plugin.py] reward=press", ["reward.button"], []),
    ],
)
def test_the_default_space_is_the_components_own_holds_the_defaults_and_is_valid(plan, arguments, has, lacks):
    (study,) = plan(f"{arguments} search=default").studies
    space = study.space
    assert space.keys.issuperset(has) and space.keys.isdisjoint(lacks)
    defaults = flatten(resolve(arguments.split()).config.model_dump())
    assert {d.key: v for d, v in space.held_defaults()} == {
        d.key: defaults[d.key] for d in space.variants[0].dimensions
    }
    for values in samples(space, 10):
        variant = next(v for v in space.variants if v.chosen.items() <= values.items())
        assert variant.view.vary(values).values["algo.learning_rate"] == values["algo.learning_rate"]


@pytest.mark.parametrize("arguments", ["env=minerl_findcave reward=preference", "experiment=navigation condition=VR"])
def test_every_number_of_the_published_scripts_can_be_searched(plan, arguments):
    values = flatten(resolve([*arguments.split(), "hyperparams=original"]).config.model_dump())
    numbers = {
        k: v for k, v in values.items() if k.startswith(("env.", "algo.", "reward.")) and type(v) in (int, float)
    }
    of_other_methods = [
        "algo.recent_steps",
        *(f"reward.{key}" for key in ("n_demonstration_pairs", *DEPENDENT.values())),
    ]
    for key in ("algo.log_std_init", *of_other_methods, *(f"env.{key}" for key in HOW_THE_GAME_IS_RUN)):
        numbers.pop(key, None)
    sweeps = " ".join(f"{key}=choice({value},{value})" for key, value in numbers.items())
    assert plan(f"{arguments} hyperparams=original hydra.sweeper.n_trials=2 {sweeps}").studies[0].space.keys == {
        *numbers
    }


def test_keys_are_searched_only_where_they_exist(plan):
    sweeps = "algo.clip_range=interval(0.1,0.3) algo.tau=interval(0.01,0.1) algo.batch_size=interval(32,64)"
    (study,) = plan(f"{PENDULUM} algo=choice(ppo,sac) {sweeps}").studies
    drawn = samples(study.space)
    assert {(values["algo"], *sorted(values.keys() - {"algo", "algo.batch_size"})) for values in drawn} == {
        ("ppo", "algo.clip_range"),
        ("sac", "algo.tau"),
    }
    assert all(type(values["algo.batch_size"]) is int for values in drawn)
    assert study.space.defaults() == {"algo": "sac", "algo.tau": 0.01, "algo.batch_size": 128}
    assert {"algo.batch_size (algo=ppo)", "algo.batch_size (algo=sac)"} < study.space.dimensions.keys()


def test_a_search_file_with_conditions_of_its_own(plan, tmp_path):
    docs = (Path(registry.CONF_DIR).parent / "docs" / "sweeps.md").read_text()
    (tmp_path / "mine.yaml").write_text(docs.split("```yaml\n")[1].split("```")[0])
    (study,) = plan(f"{CARTPOLE} search=mine.yaml").studies
    drawn = {(values["algo.lr_schedule"], "algo.learning_rate" in values) for values in samples(study.space)}
    assert (drawn, study.n_trials) == ({("constant", False), ("linear", True)}, 30)


def test_each_condition_has_a_study_and_a_key_may_matter_in_only_one(plan):
    sweeps = "reward.balance=interval(0.1,0.5) algo.tau=0.01,0.02 seed=3,4 hydra.sweeper.objective=time"
    studies = plan(f"experiment=navigation condition=VR,BL {sweeps}").studies
    assert [(s.problem.label, sorted(s.space.keys), s.n_trials, s.seeds, s.objectives) for s in studies] == [
        ("VR (simulated)", ["algo.tau", "reward.balance"], 20, [3, 4], {"time": "minimize"}),
        ("BL", ["algo.tau"], 20, [3, 4], {"time": "minimize"}),
    ]


def test_a_command_for_hydras_own_optuna_sweeper(plan):
    sweeper = "hydra/sweeper=optuna hydra/sweeper/sampler=random hydra.sweeper.sampler.seed=3"
    sweeper += " hydra.sweeper.direction=minimize"
    (study,) = plan(f"{CARTPOLE} {sweeper} +hydra.sweeper.params.algo.n_epochs=range(2,8) algo.gamma=0.9,0.99").studies
    assert isinstance(study.sampler(0), optuna.samplers.RandomSampler)
    assert (study.space.keys, study.objectives) == ({"algo.n_epochs", "algo.gamma"}, {"true_return": "minimize"})


def test_the_folder_follows_the_search_but_not_its_size(plan):
    search = f"{CARTPOLE} algo.gamma=interval(0.9,1)"
    first = plan(search).default_folder
    assert (
        plan(f"{search} hydra.sweeper.n_trials=50 hydra.sweeper.n_jobs=1 wandb.mode=disabled").default_folder == first
    )
    assert plan(f"{search} total_timesteps=5").default_folder != first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("algo.lerning_rate=interval(0.1,1)", "Did you mean algo.learning_rate?"),
        ("algo.tau=interval(0.1,1)", "algo.tau is not a setting"),
        ("env.kwargs.gravty=interval(1,2)", "gravty"),
        ("algo.log_std_init=interval(-1,0)", "no effect: actions are not continuous"),
        ("video.max_steps=interval(5,10)", "no effect"),
        ("reward=preference reward.n_rounds=1 reward.last_round_at=interval(0.2,1)", "only one round"),
        ("algo.gamma=interval(0.9,1.5)", "algo.gamma=1.5 should be less than or equal to 1"),
        ("algo.gamma=interval(0.9,0.5)", "should go up"),
        ("algo.ent_coef=tag(log,interval(0,1))", "above 0"),
        ("algo=choice(ppo,sac) search=default", "algo=sac needs continuous actions"),
        ("search=defualt", "Did you mean default?"),
        ("search=default hydra.sweeper.n_trails=3", "Did you mean hydra.sweeper.n_trials?"),
        ("search=default hydra.sweeper.objective=true_retrun", "Did you mean true_return?"),
        ("search=default hydra.sweeper.direction=[minimize,maximize]", "one entry for each objective"),
        ("search=default hydra.sweeper.sampler.sed=1", "sed"),
        ("search=default hydra/launcher=basic", "a process for each job"),
        ("search=default reward=preference reward.teacher=human", "label every trial"),
        ("search=default seed=1,1", "different whole numbers"),
        ("hydra.sweeper.n_trials=3", "nothing to search"),
        (
            f"search=default env.true_reward=false plugins=[{Path(__file__).parent}/toy_plugin.py] reward=press",
            "objective would be null",
        ),
        (
            "search=default hydra.sweeper.conditional=[{when:{algo.gama:1},params:{n_envs:2}}]",
            "Did you mean algo.gamma",
        ),
    ],
)
def test_a_bad_search_is_refused_before_anything_is_written(plan, arguments, message):
    with pytest.raises(ConfigError) as refusal:
        plan(f"{CARTPOLE} {arguments}")
    assert message in str(refusal.value)


def test_a_search_needs_multirun():
    with pytest.raises(ConfigError, match="Add -m"):
        resolve([CARTPOLE, "search=default"])


def test_what_a_file_lists_as_tuned_wins_over_the_experiment_but_not_over_the_user(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text("# @package _global_\nalgo: {gamma: 0.5, tau: 0.5}\n")
    (tmp_path / "best.yaml").write_text(
        "tuned: [algo.gamma]\nenv: {name: gym, id: Pendulum-v1}\nreward: {name: preference}\n"
        "algo: {name: td3, gamma: 0.7, tau: 0.7}\n"
    )
    overrides = ["experiment=mine", f"hyperparams={tmp_path}/best.yaml"]
    config = resolve(overrides, tmp_path).config
    assert (config.algo["name"], config.reward["name"], config.algo["gamma"], config.algo["tau"]) == (
        *("td3", "preference"),
        *(0.7, 0.5),
    )
    assert resolve([*overrides, "algo.gamma=0.9"], tmp_path).config.algo["gamma"] == 0.9
    assert resolve([*overrides, "algo=sac"], tmp_path).config.algo["gamma"] == 0.5
