"""`algo.init`: starting a policy from another run's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.data.history import History
from rlfb.data.spaces import has_image
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor, ActorCritic
from rlfb.policies.off_policy import OffPolicyActor
from rlfb.policies.optimizer import FlatAdam
from rlfb.policies.recurrent import RecurrentActor
from rlfb.policies.standard import StandardActor
from rlfb.policies.view import as_tensors

N_ENVS, BATCH_SIZE, LEARNING_RATE = 8, 128, 3e-3
STEPS, UPDATES = 20_000, 4_000
"""For cloning; a quarter of each with images."""
_FREE_TO_DIFFER = ("log_std_init", "keys")


def _shape_of(actor: Actor) -> dict[str, Any]:
    spec = {key: value for key, value in actor.spec.items() if key not in _FREE_TO_DIFFER}
    return spec | {"normalize_observations": actor.view.normalize}


def start_from(source: Actor, actor: Actor, play: Callable[[int, int], History], say: Callable[[str], None]) -> None:
    """Take the source's weights if the networks are alike; otherwise clone what it does in `play(n_envs, n_steps)`."""
    theirs, ours = _shape_of(source), _shape_of(actor)
    differing = [key for key in ours if key in theirs and theirs[key] != ours[key]]
    if not differing and source.state_dict().keys() == actor.state_dict().keys():
        actor.load_state_dict(source.state_dict())
        actor.view.load_state_dict(source.view.state_dict())
        return
    reason = f"has {', '.join(f'{key}={theirs[key]}' for key in differing) or 'other layers'}".replace(
        " name=", " policy="
    )
    if not isinstance(actor, StandardActor | OffPolicyActor) or isinstance(actor, RecurrentActor):
        raise RlfbError(f"The policy of algo.init {reason}, and this kind of policy can only start from its like.")
    say(f"The policy of algo.init {reason}, so this run clones its actions rather than taking its weights.")
    share = 4 if has_image(actor.view.observation_space) else 1
    _clone(actor, play(N_ENVS, STEPS // share // N_ENVS), UPDATES // share)


def _clone(actor: StandardActor | OffPolicyActor, history: History, n_updates: int) -> None:
    times, envs = history.index(0)
    if actor.view.normalize:
        actor.view(history.at(times, envs).obs, learn=True)
    acting: nn.Module = actor.acting if isinstance(actor, OffPolicyActor) else actor
    optimizer = FlatAdam(acting.parameters(), max_grad_norm=1.0)
    for update in range(n_updates):
        rows = torch.randint(len(times), (BATCH_SIZE,)).numpy()
        batch = history.at(times[rows], envs[rows])
        obs, actions = as_tensors(actor.view(batch.obs), actor.device), actor.view.from_env(batch.action)
        optimizer.step(_loss(actor, obs, actions), LEARNING_RATE * (1 - update / n_updates))
    if isinstance(actor, OffPolicyActor):
        actor.match_target()


def _loss(actor: StandardActor | OffPolicyActor, obs: Any, actions: np.ndarray) -> Tensor:
    """Continuous policies keep their noise, which a likelihood would shrink to nothing."""
    space, wanted = actor.view.action_space, torch.as_tensor(actions, device=actor.device)
    if isinstance(actor, ActorCritic):
        distribution = actor(obs)[0]
        return (
            F.mse_loss(distribution.mode(), wanted)
            if isinstance(space, spaces.Box)
            else -distribution.log_prob(wanted).mean()
        )
    if isinstance(space, spaces.Box):
        scaled = torch.as_tensor(actor.network.scale_action(actions), device=actor.device)
        return F.mse_loss(actor.network._predict(obs, deterministic=True), scaled)
    return F.cross_entropy(actor.acting(obs), wanted)
