import subprocess
import sys
from pathlib import Path

import pytest
from helpers import RUN, command

from rlfb import ConfigError, registry
from rlfb.cli import main
from rlfb.training.launch import resolve

SAMPLES = Path(__file__).with_name("samples")
PENDULUM = "env=gym env.id=Pendulum-v1"


def config(overrides, config_dir=None):
    return resolve(overrides.split(), config_dir).config


@pytest.mark.parametrize(
    ("overrides", "algo"),
    [
        (PENDULUM, "sac"),
        ("env.id=CartPole-v1", "ppo"),
        ("env=minerl_findcave", "ppo"),
        ("env.id=toy_envs:Cue-v0 env.kwargs={obs:image,continuous:true}", "ppo"),
    ],
)
def test_the_env_picks_the_algorithm(overrides, algo):
    assert config(f"{overrides} reward=preference").algo["name"] == algo


@pytest.mark.parametrize("path", sorted(registry.CONF_DIR.glob("[aer]*/*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_config_composes(path):
    needs = {
        "sac": PENDULUM,
        "td3": PENDULUM,
        "dqn": "env.id=CartPole-v1",
        "recurrent_ppo": "env.id=CartPole-v1",
        "gym": PENDULUM,
        "balanced": "env=navigation reward.model=BL",
        "fixed": f"{PENDULUM} reward.path={SAMPLES / 'v1_pendulum_sac'}",
        "mix": f"{PENDULUM} reward.weights.env=1",
        "atari": "env.id=ALE/Pong-v5",
        "ant": "reward=grid_oracle",
        "dmlab": f"env.python={Path(__file__).with_name('stand_in') / 'lab' / 'python'}",
        "dmc": "env.id=walker-walk",
        **dict.fromkeys(
            ["minerl_waterfall", "minerl_animalpen", "minerl_buildhouse"],
            f"env.python={sys.executable} algo.model=voxel reward=preference",
        ),
        **dict.fromkeys(["gail", "airl"], f"{PENDULUM} reward.demonstrations={SAMPLES / 'v1_demonstrations.npz'}"),
    }
    chosen = getattr(
        config(f"{needs.get(path.stem, 'env=minerl_findcave')} {path.parent.name}={path.stem}"), path.parent.name
    )
    assert path.stem == (chosen if path.parent.name == "experiment" else chosen["name"])


@pytest.fixture
def own_configs(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\ndefaults: [{override /algo: td3}]\n"
        "env: {id: Pendulum-v1}\nseed: 7\nalgo: {gamma: 0.5, policy_delay: 3}\n"
    )
    return tmp_path


def test_precedence_is_group_preset_hyperparams_experiment_user(own_configs):
    file = own_configs / "tuned.yaml"
    file.write_text("seed: 1\nalgo: {gamma: 0.1, batch_size: 11}\n")
    found = config(f"experiment=mine hyperparams={file} algo.policy_delay=4", own_configs)
    values = [
        found.algo[key] for key in ("name", "target_noise_clip", "net_arch", "batch_size", "gamma", "policy_delay")
    ]
    assert values == ["td3", 0.5, [64, 64], 11, 0.5, 4]
    assert (found.seed, found.hyperparams, found.experiment) == (7, str(file), "mine")


def test_changing_the_algorithm_drops_the_old_ones_values(own_configs):
    found = config("experiment=mine algo=ppo algo.n_epochs=2", own_configs)
    assert found.algo == config(f"{PENDULUM} algo=ppo algo.n_epochs=2").algo
    assert found.seed == 7


def test_a_part_of_a_mix_gets_its_own_presets():
    mixed = config(
        "env=minerl_findcave reward=mix reward.weights={env:1,preference:2} reward.preference.n_queries=5"
    ).reward
    assert {"name": "preference", **mixed["preference"]} == config(
        "env=minerl_findcave reward=preference reward.n_queries=5"
    ).reward


def test_a_hyperparams_file_can_name_plugins(tmp_path):
    plugin = Path(__file__).with_name("toy_plugin.py")
    (tmp_path / "mine.yaml").write_text(f"plugins: [{plugin}]\nreward: {{teacher: likes_ones}}")
    assert config(f"{PENDULUM} reward=preference hyperparams={tmp_path / 'mine.yaml'}").plugins == [str(plugin)]


def test_infinity_reaches_the_env():
    assert config(f"{PENDULUM} env.kwargs.g=inf").model_dump(mode="json")["env"]["kwargs"] == {"g": float("inf")}


def test_overrides_can_refer_to_each_other_and_need_no_plus():
    found = config(f"{PENDULUM} seed=3 condition=s${{seed}} env.kwargs.g=3.0 +n_envs=2 total_timesteps=1e4")
    assert (found.condition, found.env["kwargs"], found.n_envs, found.total_timesteps) == ("s3", {"g": 3.0}, 2, 10000)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("", "env.id needs a value"),
        (f"{PENDULUM} algo.learning_rat=1", r"algo.learning_rat is not a setting. Did you mean algo.learning_rate\?"),
        (f"{PENDULUM} +eval.n_epsodes=1", r"Did you mean eval.n_episodes\?"),
        (f"{PENDULUM} ++sed=1", r"Did you mean seed\?"),
        (f"{PENDULUM} gamma=0.9", r"Did you mean algo.gamma\?"),
        (f"{PENDULUM} algo.n_epochs=8", "algo.n_epochs is not a setting"),
        (f"{PENDULUM} reward=preferense", r"Did you mean preference\?"),
        ("env.id=Pendulm-v1", r"Did you mean Pendulum-v1\?"),
        ("env.id=Pendulum-v0", r"Did you mean Pendulum-v1\?"),
        ("env=Pendulum-v1", "env.id=Pendulum-v1"),
        ("env.id=no_such_module:Maze-v0", "no_such_module"),
        (f"{PENDULUM} env.kwargs.gravity=1", "gravity"),
        (f"{PENDULUM} env.wrappers=[TimeAwareObs]", r"Did you mean TimeAwareObservation\?"),
        (f"{PENDULUM} algo=dqn", "algo=dqn needs discrete actions, but the env's are Box.*ppo, sac, td3"),
        ("env.id=CartPole-v1 algo=sac", "algo=sac needs continuous actions"),
        (f"{PENDULUM} algo.gamma=1.5", "algo.gamma=1.5 should be less than or equal to 1"),
        (f"{PENDULUM} algo.learning_rate=nan", "algo.learning_rate=nan should be a finite"),
        (f"{PENDULUM} algo.ent_coef=auto_0", "algo.ent_coef"),
        (f"{PENDULUM} n_envs=0", "n_envs=0"),
        (f"{PENDULUM} n_envs=true", "n_envs=True"),
        (f"{PENDULUM} eval=3", "eval=3"),
        (f"{PENDULUM} seed=0,1", "Add -m"),
        (f"{PENDULUM} seed", "Cannot read the override 'seed'"),
        (f"{PENDULUM} seed=${{nope}}", "nope"),
        (f"{PENDULUM} device=cuda:99", "CUDA devices"),
        (f"{PENDULUM} plugins=[nowhere.py]", "nowhere.py cannot be loaded"),
        (f"{PENDULUM} hyperparams=original", "hyperparams=original has no values for"),
        (f"{PENDULUM} hyperparams=nowhere.yaml", "nowhere.yaml"),
        (f"{PENDULUM} algo.buffer_size=1e12 total_timesteps=1e12", "algo.buffer_size would keep .* GiB"),
        (f"{PENDULUM} algo=ppo algo.policy=vpt algo.model=voxel", "algo.policy=vpt needs MineRL's actions"),
        (f"{PENDULUM} algo=ppo algo.weights=x", "algo.weights has no effect"),
        (f"{PENDULUM} algo=bc", "algo.demonstrator=scripted needs a scripted player"),
        (f"{PENDULUM} reward=preference reward.teacher=orcle", r"reward.teacher=orcle .* Did you mean oracle\?"),
        (f"{PENDULUM} reward=preference reward.teacher_kwargs.beta=1", "reward.teacher_kwargs.beta is not a setting"),
        (f"{PENDULUM} reward=preference reward.query=disagreement reward.ensemble_size=1", "at least 2 reward models"),
        (
            f"{PENDULUM} reward=preference reward.net=features",
            "reward.net=features needs a policy with a frozen image encoder",
        ),
        (f"{PENDULUM} reward=preference env.true_reward=false", "reward.teacher=oracle needs a true reward"),
        (f"{PENDULUM} reward=mix", "reward.weights needs"),
        (
            f"{PENDULUM} reward=mix reward.weights={{preference:1}} reward.preference.n_querys=1",
            "reward.preference.n_queries",
        ),
        (f"{PENDULUM} reward=mix reward.weights={{evn:1}}", r"Did you mean env\?"),
        ("env.id=toy_envs:Spaces-v0 env.kwargs.obs=text", "Text space"),
        ("env.id=toy_envs:Spaces-v0 env.kwargs.action=unbounded", "finite bounds"),
        ("env.id=toy_envs:Endless-v0 env.fixed_horizon=true", "needs a time limit"),
        ("env=minerl_findcave env.backend=minerl", "needs env.python"),
        ("env=minerl_findcave env.n_caves=5", "at most 6"),
        ("env=minerl_findcave algo.trainable=[net.img_proces]", "Did you mean net.img_process?"),
        (
            "env=minerl_findcave algo=bc reward=preference",
            "reward=preference needs an algorithm that learns from rewards",
        ),
    ],
)
def test_a_mistake_is_refused_by_name(overrides, message):
    with pytest.raises(ConfigError, match=message):
        config(overrides)


@pytest.mark.parametrize(
    "text", ["- a list", "algo: {gamma: [", "presets: 3", "presets: [{when: {colour: red}}]", "algo: 3", "42"]
)
def test_a_broken_hyperparams_file_is_refused(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ConfigError):
        config(f"{PENDULUM} hyperparams={tmp_path / 'mine.yaml'}")


def test_an_unknown_env_does_not_make_the_algorithms_keys_look_wrong():
    with pytest.raises(ConfigError) as caught:
        config("env.id=Pendulm-v1 algo.buffer_size=100 algo.gama=1")
    assert [problem.split()[0] for problem in caught.value.args] == ["algo.gama", "env.id=Pendulm-v1"]


def test_all_mistakes_come_together_without_a_traceback_or_a_folder(tmp_path):
    done = command(f"{PENDULUM} algo=dqn algo.gama=1 seed=-1 reward=preference reward.n_queries=0", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: 4 problems") and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [[RUN[1], "--help"], ["-m", "rlfb", "--help"], ["-m", "rlfb", "list"]])
def test_help_and_list_do_not_import_torch(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    assert "rlfb.cli" in done.stderr and "torch" not in done.stderr


def test_list_shows_built_in_and_own_components_and_configs(own_configs, capsys):
    assert (
        main(["list", "--config-dir", str(own_configs), "--plugins", str(Path(__file__).with_name("toy_plugin.py"))])
        == 0
    )
    assert {"minerl_findcave", "td3", "noisy", "original", "mine", "cue", "Repeat"} <= set(
        capsys.readouterr().out.split()
    )
