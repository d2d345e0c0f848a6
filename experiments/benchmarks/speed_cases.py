"""What `speed.py` compares. Settings have Stable-Baselines3's names, and both sides get all of them."""

from typing import Any, NamedTuple

OURS, FULL, SB3, SBX, CONTRIB = "rlfb", "rlfb_full", "stable_baselines3", "sbx", "sb3_contrib"


class Case(NamedTuple):
    title: str
    algo: str
    env: str
    n_envs: int
    steps: int
    """In a race, those between two of rlfb's evaluations."""
    settings: dict[str, Any]
    targets: dict[str, float]
    """How many times as fast as each peer."""
    policy: str = "MlpPolicy"
    has_curve: bool = False
    most_seeds: int | None = None
    score: float | None = None
    """Makes it a race, in which rlfb has its defaults and the settings are the peers'."""
    peers_look_more: int = 4
    with_defaults: bool = False
    """Whether rlfb also runs with its default evaluations, checkpoints, videos and W&B."""

    @property
    def sides(self) -> list[str]:
        return [OURS, *[FULL] * self.with_defaults, *self.targets]

    @property
    def only_ours(self) -> dict[str, Any]:
        """rlfb's own settings, at the values that do what the peers do."""
        same = {"lr_schedule": "constant", "normalize_observations": False}
        return same | ({"normalize_value": False, "sequence_length": None} if "ppo" in self.algo else {})

    def reached(self, curve: list[list[float]]) -> tuple[float, bool]:
        """The seconds until the score, or until the end; and whether it was reached."""
        times = [seconds for _, seconds, score in curve if self.score is not None and score >= self.score]
        return (times[0], True) if times else (curve[-1][1], False)


PPO = {"n_steps": 2048, "batch_size": 64, "n_epochs": 10, "learning_rate": 3e-4, "ent_coef": 0.0, "net_arch": [64, 64]}
ATARI = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 2.5e-4, "ent_coef": 0.01, "net_arch": []}
LSTM = PPO | {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "learning_rate": 1e-3, "lstm_hidden_size": 64}
STOCK_LSTM = PPO | {"n_steps": 128, "batch_size": 128, "lstm_hidden_size": 256}

_REPLAY = {"learning_rate": 1e-3, "batch_size": 256, "train_freq": 1, "n_steps": 1}
_ONE_ENV = _REPLAY | {"net_arch": [64, 64], "learning_starts": 100, "gradient_steps": 1, "tau": 0.005, "gamma": 0.99}
_EIGHT_ENVS = _REPLAY | {
    "net_arch": [128, 128],
    "learning_starts": 200,
    "gradient_steps": 4,
    "tau": 0.01,
    "gamma": 0.99,
}
_SAC, _TD3 = {"ent_coef": "auto"}, {"action_noise": 0.1}
_DQN = {"tau": 1.0, "train_freq": 4, "target_update_interval": 256, "exploration_fraction": 0.1}
_DQN_ONE = _ONE_ENV | _DQN | {"batch_size": 32, "exploration_final_eps": 0.05}
_DQN_EIGHT = _EIGHT_ENVS | _DQN | {"gradient_steps": 8, "n_steps": 5, "exploration_final_eps": 0.05}
_LEVEL = {SB3: 2, SBX: 1.0}

# RL Baselines3 Zoo's, which SBX shares. Its TD3 waits 10,000 steps before it learns, which would only slow the peers.
_ZOO_SAC = {"learning_rate": 1e-3}
_ZOO_TD3 = {"gamma": 0.98, "learning_starts": 1000, "action_noise": 0.1, "net_arch": [400, 300], "learning_rate": 1e-3}
_RECURRENT = {CONTRIB: 8.0}, "MlpLstmPolicy"
_SOONER = {SB3: 2.0, SBX: 2.0}

CASES = {
    "ppo": Case("PPO", "ppo", "CartPole-v1", 8, 98_304, PPO, _SOONER, has_curve=True),
    "ppo_long": Case("PPO", "ppo", "CartPole-v1", 8, 409_600, PPO, _SOONER, most_seeds=1, with_defaults=True),
    "frames": Case("PPO, CNN", "ppo", "pictures:Frames-v0", 8, 4096, ATARI, {SB3: 1.5}, "CnnPolicy", has_curve=True),
    "colour": Case("PPO, CNN", "ppo", "pictures:Colour-v0", 8, 4096, ATARI, {SB3: 1.5}, "CnnPolicy"),
    "sac": Case("SAC", "sac", "Pendulum-v1", 1, 6000, _ONE_ENV | _SAC, _LEVEL, has_curve=True),
    "sac_8": Case("SAC", "sac", "Pendulum-v1", 8, 3000, _EIGHT_ENVS | _SAC, _LEVEL),
    "td3": Case("TD3", "td3", "Pendulum-v1", 1, 8000, _ONE_ENV | _TD3, _LEVEL, has_curve=True),
    "td3_8": Case("TD3", "td3", "Pendulum-v1", 8, 4000, _EIGHT_ENVS | _TD3, _LEVEL),
    "dqn": Case("DQN", "dqn", "CartPole-v1", 1, 10_000, _DQN_ONE, _LEVEL),
    "dqn_8": Case("DQN", "dqn", "CartPole-v1", 8, 20_000, _DQN_EIGHT, _LEVEL, has_curve=True),
    "lstm": Case(
        "Recurrent PPO, 64 units", "recurrent_ppo", "CartPole-v1", 8, 12_800, LSTM, *_RECURRENT, has_curve=True
    ),
    "stock_lstm": Case("Recurrent PPO, 256 units", "recurrent_ppo", "CartPole-v1", 8, 4096, STOCK_LSTM, *_RECURRENT),
    "sac_race": Case("SAC", "sac", "Pendulum-v1", 1, 2000, _ZOO_SAC, _SOONER, score=-200),
    "td3_race": Case("TD3", "td3", "Pendulum-v1", 1, 2000, _ZOO_TD3, _SOONER, score=-200),
}

_WIDE = {"net_arch": [256, 256]}
GPU_CASES = {
    "ppo": Case("PPO, 64 units", "ppo", "CartPole-v1", 8, 12_288, PPO | {"n_steps": 128}, {SB3: 2}),
    "frames": Case("PPO, CNN", "ppo", "pictures:Frames-v0", 8, 16_384, ATARI, {SB3: 1.5}, "CnnPolicy"),
    "sac": Case("SAC, 256 units", "sac", "Pendulum-v1", 1, 1200, _ONE_ENV | _SAC | _WIDE, {SB3: 2}),
    "td3": Case("TD3, 256 units", "td3", "Pendulum-v1", 1, 1500, _ONE_ENV | _TD3 | _WIDE, {SB3: 2}),
    "dqn": Case("DQN, 128 units", "dqn", "CartPole-v1", 8, 8000, _DQN_EIGHT, {SB3: 2}),
    "lstm": Case("Recurrent PPO, 256 units", "recurrent_ppo", "CartPole-v1", 8, 6144, STOCK_LSTM, *_RECURRENT),
}
"""Those of `gpu.py`."""

LOOPS = {
    "preferences": ("Preferences, 500 labels", 5),
    "short_preferences": ("The same, without imitation's 200-fold first fit", 5),
    "gail": ("GAIL", 4),
}
"""Those of `speed_imitation.py`, with their titles and targets."""
