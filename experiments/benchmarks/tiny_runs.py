"""Settings under which any algorithm and any reward do all of their work, learning included, within 64 steps."""

from pathlib import Path
from typing import Any

from rlfb import registry
from rlfb.config.resolve import as_override
from rlfb.data.nested import flatten, merged

DEMONSTRATIONS = "demonstrations"
RUN = {
    "n_envs": 2,
    "total_timesteps": 64,
    "threads": 1,
    "device": "cpu",
    "wandb": {"mode": "disabled"},
    "eval": {"n_episodes": 2, "n_episodes_during": 2, "n_envs": 2, "max_steps": 30},
}
_ON_POLICY = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "net_arch": [8]}
_OFF_POLICY = {"learning_starts": 16, "train_freq": 8, "gradient_steps": 2, "batch_size": 8, "net_arch": [8]}
_LABELS = {"n_queries": 8, "n_rounds": 2, "fragment_length": 3, "epochs": 1, "min_updates": 0, "ensemble_size": 2}


def built_in(kind: str) -> list[registry.Component]:
    """Without those of any plugin that has been loaded."""
    return [component for component in registry.COMPONENTS[kind].values() if isinstance(component.target, str)]


ALGOS, REWARDS = ([component.name for component in built_in(kind)] for kind in ("algo", "reward"))


def values(algo: str, reward: str, source: Path) -> dict[str, Any]:
    """`source` is a folder with a reward model and `DEMONSTRATIONS` of the same env."""
    demonstrations = {"demonstrations": str(source / DEMONSTRATIONS)}
    adversarial = demonstrations | {"first_round_step": 16, "n_updates": 1, "batch_size": 8, "hidden_sizes": [8]}
    bonus = {"batch_size": 16, "update_proportion": 0.5}
    algos = {
        "ppo": _ON_POLICY,
        "recurrent_ppo": _ON_POLICY | {"lstm_hidden_size": 8, "sequence_length": 4},
        **dict.fromkeys(("sac", "td3", "dqn"), _OFF_POLICY),
        "bc": demonstrations | {"n_steps": 8, "gradient_steps": 1, "batch_size": 4, "net_arch": [8]},
    }
    rewards: dict[str, Any] = {
        "preference": _LABELS,
        "gail": adversarial,
        "airl": adversarial,
        "episodic_curiosity": {"warmup_steps": 16, "buffer_steps": 32, "epochs": 1, "k": 1, "gap": 2, "memory_size": 4},
        "fixed": {"path": str(source)},
        "balanced": {"model": source.name, "model_dir": str(source.parent)},
        "icm": bonus,
        "rnd": bonus,
        "mix": {"weights": {"env": 1, "preference": 1, "rnd": 1}, "preference": _LABELS, "rnd": bonus},
    }
    chosen = {"algo": {"name": algo}, "reward": {"name": reward}}
    return merged(RUN, chosen, {"algo": algos[algo], "reward": rewards.get(reward, {})})


def as_overrides(values: dict[str, Any]) -> list[str]:
    return [f"{key.removesuffix('.name')}={as_override(value)}" for key, value in flatten(values).items()]
