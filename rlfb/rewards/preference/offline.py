"""Fitting a reward model to a finished set of labels, and judging it on labels that it has not seen."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from rlfb import registry
from rlfb.data.label_sets import Label
from rlfb.errors import RlfbError
from rlfb.policies.optimizer import FlatAdam
from rlfb.rewards.preference import fitting
from rlfb.rewards.preference.fitting import Pairs
from rlfb.rewards.preference.model import RewardModel
from rlfb.rewards.preference.settings import ModelSettings


class Fitter:
    """Holds the labels as tensors, so that many models can be fitted to parts of them."""

    def __init__(
        self, spec: dict[str, Any], labels: Sequence[Label], settings: ModelSettings, seed: int, device: str = "cpu"
    ) -> None:
        self.spec, self.labels, self.settings, self.seed, self.device = spec, labels, settings, seed, device
        with torch.random.fork_rng(devices=[]):
            self.pairs = Pairs.of(RewardModel(spec).to(device), ((label.query(), label.choice) for label in labels))

    def fit(self, pairs: Pairs | None = None) -> RewardModel:
        """On all labels by default."""
        pairs, settings = pairs or self.pairs, self.settings
        with torch.random.fork_rng(devices=[] if self.device == "cpu" else [self.device]):
            torch.manual_seed(self.seed)
            model = RewardModel(self.spec).to(self.device)
            model.net.calibrate(pairs.used_steps())
            loss = registry.get("loss", settings.loss).build(settings.loss_kwargs)
            optimizer = FlatAdam(model.parameters(), weight_decay=settings.weight_decay)
            budget = settings.learning_rate, settings.batch_size, settings.epochs
            rng = np.random.default_rng(self.seed)
            if not np.isfinite(fitting.fit(model, pairs, loss, optimizer, *budget, rng, fitting.Aids.of(settings))):
                raise RlfbError("Fitting diverged: the loss is NaN or infinite. Try a lower reward.learning_rate.")
        if settings.normalize:
            # If all clips weigh the same, the labels cannot tell the reward's offset.
            totals = pairs.weights.sum(-1)
            fitting.rescale(model, pairs, centre=bool(totals.min() > 0.999 * totals.max()))
        return model

    @property
    def holds_out(self) -> str:
        participants = {label.participant for label in self.labels}
        return "participants" if len(participants) > 1 and None not in participants else "pairs"

    def held_out(self, n_folds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each fold, its labels' indices, and the log-odds that a model fitted to the other folds gives them."""
        by_participant = self.holds_out == "participants"
        keys = [str(label.participant if by_participant else label.pair) for label in self.labels]
        names, units = np.unique(keys, return_inverse=True)
        n_folds = min(n_folds, len(names))
        # The folds do not follow the seed, so that fits with different seeds or settings compare.
        folds = torch.as_tensor(np.random.default_rng(0).permutation(len(names))[units] % max(n_folds, 1))
        for fold in range(n_folds if n_folds > 1 else 0):
            rest, rows = (mask.nonzero()[:, 0].to(self.device) for mask in (folds != fold, folds == fold))
            logits = self.pairs.take(rows).logits(self.fit(self.pairs.take(rest)).predict).mean(0)
            yield rows.cpu().numpy(), logits.cpu().numpy()
