"""What every training run has: examples, settings, a network and, once it is set up, a trainer."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.augment import Augmentation
from imagerec.errors import SettingsError
from imagerec.models.model import Model
from imagerec.nn.parameters import Role
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import Settings
from imagerec.training import plan as recipe
from imagerec.training.examples import Examples
from imagerec.training.loop import Progress, Record, Stage, Trainer, Validation
from imagerec.training.shards import Shards

SAMPLE_IMAGES, SAMPLE_VALUES = 4000, 1 << 23  # At most, for fitting the stem.


class Session:
    trainer: Trainer

    def __init__(
        self,
        examples: Examples,
        given: dict[str, Any],
        team: ThreadPool,
        monitor: Monitor,
        earlier: Checkpoint | None = None,
        resumed: Settings | None = None,
    ) -> None:
        """A `resumed` run keeps its settings, even if the defaults have changed since."""
        self.examples, self.given, self.earlier = examples, given, earlier
        self.team, self.monitor = team, monitor
        self.settings = settings = resumed or recipe.resolve(given, examples.task, earlier)
        if settings.patience and not examples.validation:
            raise SettingsError("--patience needs validation images, and there are none.")
        self.augment = Augmentation(
            settings.flip, settings.shift, settings.zoom, settings.cutout, settings.brightness
        )
        ranks = team.ranks
        self.network, design = recipe.plan_network(settings, examples.task, earlier, ranks)
        random, images = random_stream(settings.seed), max(examples.learned_from, key=len)
        count = min(SAMPLE_IMAGES, max(16, SAMPLE_VALUES // math.prod(examples.task.shape)))
        sample = random.permutation(len(images))[:count]
        design.prepare(self.network, images.fetched(sample).pixels(sample), random)
        self.network.initialise(random)
        # Another kind of CPU may give a principal component the other sign.
        frozen = [one for one in self.network.parameters if one.role == Role.FROZEN]
        values = ranks.from_first(lambda: [parameter.value for parameter in frozen])
        for parameter, value in zip(frozen, values, strict=True):
            parameter.value = value

    def report(self, progress: Progress) -> None:
        if progress.restart:
            self.monitor.note(progress.restart)
        if progress.epoch:
            self.monitor.epoch(progress.epoch)
        self.monitor.progress("Training", progress.fraction, 1)

    def _needed(self, examples: int) -> Array:
        """Return those of an objective's examples that this rank trains on."""
        return Shards(examples, self.settings, self.team.ranks).needed()

    def _make_trainer(self, stages: Sequence[Stage], validation: Validation | None) -> None:
        without_rate = {name: value for name, value in self.given.items() if name != "lr"}
        without_rate["optimizer"] = self.settings.optimizer  # Its default may follow the rate.
        safe_lr = recipe.resolve(without_rate, self.examples.task, self.earlier).lr
        self.trainer = Trainer(self.network, stages, self.settings, self.team, validation, safe_lr)

    def _checkpoint(self, model: Model, scores: Record) -> Checkpoint:
        examples, earlier, attempt = self.examples, self.earlier, self.trainer.attempt
        rules = examples.preprocessing
        settings = replace(
            self.settings,
            lr=attempt.lr,
            epochs=attempt.epochs,
            weights=self.settings.weights and Path(self.settings.weights).name,
            size=(rules.width, rules.height),
            color="grey" if rules.channels == 1 else "rgb",
            background=rules.background,
            val_fraction=examples.val_fraction,
        )
        hashes = [images.hashes for images in examples.learned_from]
        groups = [images.groups[images.groups > 0] for images in examples.learned_from]
        return Checkpoint(
            model,
            rules,
            asdict(settings),
            attempt.history,
            scores,
            train_hashes=_union(*hashes, *([earlier.train_hashes] if earlier else [])),
            val_hashes=_union(examples.validation.hashes),
            train_groups=_union(*groups, *([earlier.train_groups] if earlier else [])),
        )


def _union(*parts: Array) -> Array:
    joined = np.sort(np.concatenate(parts))  # `unique` takes ten times as long.
    distinct: Array = np.concatenate([joined[:1], joined[1:][joined[1:] != joined[:-1]]])
    return distinct
