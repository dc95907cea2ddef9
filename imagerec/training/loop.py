"""The one training loop. It yields its progress; the caller prints and saves."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from imagerec.backend import Array, random_stream, xp
from imagerec.config import Settings
from imagerec.errors import ImagerecError, counted
from imagerec.machine import Team
from imagerec.nn.layer import Run
from imagerec.nn.network import Network
from imagerec.training.guard import CHECK_EVERY, Guard
from imagerec.training.objectives import Objective
from imagerec.training.optimizer import Optimizer, rate_share
from imagerec.training.shards import Shards

VALIDATIONS = 20  # At most, unless early stopping needs one in every epoch.

Record = dict[str, float]


class Validation(NamedTuple):
    examples: int
    measure: Callable[[], Record]  # Gives `val_loss`, and `val_balanced_accuracy` if it has one.


class Progress(NamedTuple):
    """What one step did. `fraction` is the share of the run that is done."""

    fraction: float
    epoch: Record | None = None
    restart: str | None = None


@dataclass
class Attempt:
    """Where one try stands. With the arrays, this is all that resuming needs."""

    restarts: int
    lr: float
    guard: Guard
    step: int = 0
    fraction: float = 0.0
    recent_loss: Any = 0.0  # Sums, which stay array scalars until they are judged.
    epoch_loss: Any = 0.0
    history: list[Record] = field(default_factory=list)
    best_epoch: int = 0


class Trainer:
    """Minimises an objective, and starts afresh at a lower rate whenever the guard finds a fault.

    `safe_lr` is a rate known to suit the network. For a run with a time budget, set `deadline` to
    the `time.monotonic()` at which it must end.
    """

    def __init__(
        self,
        network: Network,
        objective: Objective,
        settings: Settings,
        team: Team,
        validation: Validation | None = None,
        safe_lr: float = math.inf,
    ) -> None:
        self.network, self.objective, self.settings, self.team = network, objective, settings, team
        self.validation, self.safe_lr, self.deadline = validation, safe_lr, math.inf
        self.shards = Shards(objective.examples, settings.batch_size, settings.shard_size)
        self._gradients = [xp.empty(network.size, xp.float32) for _ in range(self.shards.count)]
        self._step_seconds = 0.0
        self._begin(restarts=0, lr=settings.lr)

    def run(self) -> Iterator[Progress]:
        while self.attempt.fraction < 1:
            self._step()
            attempt = self.attempt
            ends_epoch = attempt.step % self.shards.steps_per_epoch == 0 or attempt.fraction == 1
            record = self._end_epoch() if ends_epoch else None
            # After the epoch's end, so that a run which stops early gets its last check too.
            if fault := self._fault():
                yield Progress(0.0, restart=self._restart(fault))
            else:
                yield Progress(attempt.fraction, epoch=record)
        if self.attempt.best_epoch:
            self.network.values[...] = self._best_values

    @property
    def is_finite(self) -> bool:
        return bool(xp.isfinite(self.network.values).all())

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the plain data and the arrays from which `restore` continues exactly."""
        sums = {name: float(getattr(self.attempt, name)) for name in ("recent_loss", "epoch_loss")}
        return asdict(self.attempt) | sums, self._arrays()

    def restore(self, attempt: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.attempt = Attempt(**attempt)
        self.attempt.guard = Guard(**attempt["guard"])
        for name, array in self._arrays().items():
            array[...] = arrays[name]

    def _arrays(self) -> dict[str, Array]:
        values, state = self.network.values, self.optimizer.state
        return {"values": values, "optimizer": state, "best_values": self._best_values}

    def _begin(self, restarts: int, lr: float) -> None:
        self.network.initialise(random_stream(self.settings.seed, restarts))
        self.optimizer = Optimizer(self.network, self.settings)
        self.attempt = Attempt(restarts, lr, Guard(self.objective.ignorant_loss))
        self._best_values = xp.zeros(self.network.size if self.settings.patience else 0, xp.float32)

    def _step(self) -> None:
        attempt, started = self.attempt, time.monotonic()
        key = (self.settings.seed, attempt.restarts)
        epoch = attempt.step // self.shards.steps_per_epoch
        batch = self.shards.batch(key, attempt.step)
        batch_size = sum(map(len, batch))

        @xp.errstate(all="ignore")  # The guard deals with overflow.
        def differentiate(shard: int) -> Array:
            self._gradients[shard].fill(0)
            run = Run(
                training=True,
                gradient=self._gradients[shard],
                key=(*key, attempt.step, shard),
                share=len(batch[shard]) / batch_size,
                first_trained=self.network.first_trained,
            )
            return self.objective(batch[shard], epoch, run).astype(xp.float64) * run.share

        loss = sum(self.team.map(differentiate, range(len(batch))))
        reached = self._fraction_after_step(batch_size)
        rate = attempt.lr * rate_share(self.settings, attempt.fraction, reached)
        self.optimizer.step(self._gradients, rate, attempt.step, self.team)
        if attempt.step == 0:  # Trained weights can start out worse than ignorant on new data.
            attempt.guard.ignorant = max(attempt.guard.ignorant, float(loss))
        attempt.step, attempt.fraction = attempt.step + 1, reached
        attempt.recent_loss += loss
        attempt.epoch_loss += loss
        self._step_seconds += max(1 / attempt.step, 0.05) * (
            time.monotonic() - started - self._step_seconds
        )

    def _fraction_after_step(self, batch_size: int) -> float:
        attempt = self.attempt
        if self.settings.time is None:
            return (attempt.step + 1) / (self.settings.epochs * self.shards.steps_per_epoch)
        # Spread what is left of the schedule over the steps that still fit, keeping time for the
        # last validation, in which an image costs about half of what it does in training.
        reserve = self.validation.examples / batch_size / 2 if self.validation else 0
        steps_left = (self.deadline - time.monotonic()) / max(self._step_seconds, 1e-6) - reserve
        return 1.0 if steps_left <= 1 else attempt.fraction + (1 - attempt.fraction) / steps_left

    def _fault(self) -> str | None:
        attempt = self.attempt
        is_last = attempt.fraction == 1
        if attempt.step % CHECK_EVERY and not is_last:
            return None
        loss = float(attempt.recent_loss) / ((attempt.step - 1) % CHECK_EVERY + 1)
        attempt.recent_loss = 0.0
        return attempt.guard.fault(loss, self.is_finite, is_last)

    def _restart(self, fault: str) -> str:
        restarts, lr = self.attempt.restarts, self.attempt.lr
        if restarts == self.settings.max_restarts:
            raise ImagerecError(
                f"Training diverged after {counted(restarts, 'restart')}: at learning rate {lr:g}"
                f" {fault}. No checkpoint was written. Try a lower --lr or --weight-decay."
            )
        self._begin(restarts + 1, min(lr / 3, self.safe_lr))
        return (
            f"At learning rate {lr:g} {fault}. Restarting with fresh weights at"
            f" {self.attempt.lr:.3g} (restart {restarts + 1} of {self.settings.max_restarts})."
        )

    def _end_epoch(self) -> Record:
        attempt, patience = self.attempt, self.settings.patience
        steps = (attempt.step - 1) % self.shards.steps_per_epoch + 1
        epoch = len(attempt.history) + 1
        record = {"epoch": epoch, "loss": float(attempt.epoch_loss) / steps}
        is_due = int(attempt.fraction * VALIDATIONS) > sum("val_loss" in r for r in attempt.history)
        if self.validation and (patience or is_due or attempt.fraction == 1):
            record |= self.validation.measure()
        attempt.epoch_loss = 0.0
        attempt.history.append(record)
        if patience and math.isfinite(record["val_loss"]) and self.is_finite:
            best = attempt.history[attempt.best_epoch - 1]
            if not attempt.best_epoch or _merit(record) > _merit(best):
                attempt.best_epoch, self._best_values[...] = epoch, self.network.values
            elif epoch - attempt.best_epoch >= patience:
                attempt.fraction = 1.0
        return record


def _merit(record: Record) -> tuple[float, float]:
    return record.get("val_balanced_accuracy", 0.0), -record["val_loss"]
