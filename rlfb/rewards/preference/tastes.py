"""A reward model of a simulated person, for studies whose real models cannot be shared."""

from contextlib import closing
from functools import partial

import numpy as np

from rlfb.data import labels, spaces
from rlfb.data.clips import Choice, Clip, episodes, step_weights
from rlfb.data.label_sets import read_store
from rlfb.protocols import RunContext
from rlfb.rewards.preference.fragmenters import RandomFragmenter
from rlfb.rewards.preference.model import FILE_NAME
from rlfb.rewards.preference.offline import Fitter
from rlfb.rewards.preference.settings import ModelSettings

N_ENVS, N_STEPS, CLIP_STEPS = 128, 400, 5
MODEL = {"inputs": ["obs", "action"], "ensemble_size": 1, "epochs": 30, "weight_decay": 1.0, "normalize": False}
BEST_SHARE = 0.95


def fit_taste(context: RunContext, taste: str, n_queries: int) -> None:
    """Let the taste compare clips of the scripted player, and leave its labels and their model in the run folder."""
    task, rng = context.task, np.random.default_rng([context.seed, 6])
    history, about = context.scripted_play(N_ENVS, N_STEPS), spaces.both_to_json(task)
    whole = [episode._replace(terminated=False, finished=False) for episode in episodes(history, 0)]
    clip = partial(Clip.copy_of, history)
    pairs = [
        (clip(first, step_weights(first, CLIP_STEPS, False)), clip(second, step_weights(second, CLIP_STEPS, False)))
        for first, second in RandomFragmenter()(whole, n_queries, CLIP_STEPS, rng)
    ]
    returns = np.array([[side.total(task.tastes[taste](side.steps)) for side in pair] for pair in pairs])
    first_wins = returns[:, 0] - returns[:, 1] > rng.logistic(size=n_queries)  # a Bradley-Terry teacher
    with closing(labels.LabelStore(context.folder / labels.FILE_NAME, about | {"backend": task.backend})) as store:
        store.ask(pairs, env_steps=0)
        store.answer(enumerate(Choice.FIRST if wins else Choice.SECOND for wins in first_wins), taste, simulated=True)
        settings = ModelSettings.model_validate(ModelSettings.defaults() | MODEL)
        spec = settings.model_spec(about, None, f"{taste} (simulated)")
        fitter = Fitter(spec, read_store(store)[""].labels, settings, context.seed)
    model = fitter.fit()
    # Comparisons leave the offset open. A penalty it is: where steps can earn more than 0, the agent loiters.
    model.offset.copy_(model.predict(fitter.pairs.used_steps()).quantile(BEST_SHARE))
    model.save(context.folder / FILE_NAME, None)
