"""The one training loop. It yields its progress; the caller prints and saves."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from imagerec.errors import ImagerecError, counted
from imagerec.nn.layer import Run
from imagerec.nn.network import Network
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings
from imagerec.training.guard import CHECK_EVERY, Guard
from imagerec.training.objectives import Objective
from imagerec.training.optimizer import Optimizer, schedule_factor
from imagerec.training.shards import Shards

VALIDATIONS = 20  # At most, unless early stopping needs one in every epoch.
LONGEST_HISTORY = 1000  # Epochs. After this, only the validated ones are recorded.
WILD_RATE = 10  # Times the safe one.

Record = dict[str, float]


class Diverged(ImagerecError):
    """Every restart failed. All ranks raise it together."""


class Stage(NamedTuple):
    """An objective with a schedule and optimizer state of its own, for a share of the run."""

    objective: Objective
    share: float = 1.0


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
    epochs: int = 0
    validations: int = 0
    best: Record | None = None
    stage: int = 0
    stage_start: int = 0  # The step at which it began.


class Trainer:
    """Runs the stages in turn, and starts afresh at a lower rate if the guard finds a fault.

    `safe_lr` is a rate known to suit the network. For a run with a time budget, set `deadline` to
    the `time.monotonic()` at which it must end. Each rank differentiates its own shards. All that
    a decision rests on is exchanged first, so that the ranks never part ways.
    """

    def __init__(
        self,
        network: Network,
        stages: Sequence[Stage],
        settings: Settings,
        pool: ThreadPool,
        validation: Validation | None = None,
        safe_lr: float = math.inf,
    ) -> None:
        self.network, self.stages, self.settings, self.pool = network, stages, settings, pool
        self._bounds = [0.0, *accumulate(stage.share for stage in stages[:-1]), 1.0]
        self.validation, self.safe_lr, self.deadline = validation, safe_lr, math.inf
        self.ranks = pool.ranks
        self.shards = Shards(stages[0].objective.examples, settings, pool)
        self._gradients = {shard: np.empty(network.size, np.float32) for shard in self.shards.own}
        self._step_seconds = 0.0
        self._begin(restarts=0, lr=settings.lr)

    def run(self) -> Generator[Progress]:
        while self.attempt.fraction < 1:
            self._step()
            attempt = self.attempt
            ends_epoch = attempt.step % self.shards.steps_per_epoch == 0 or attempt.fraction == 1
            record = self._end_epoch() if ends_epoch else None
            # After the epoch's end, so that a run which stops early gets its last check too.
            if fault := self._fault():
                yield Progress(0.0, restart=self._restart(fault))
                continue
            while attempt.fraction >= self._bounds[attempt.stage + 1] and attempt.fraction < 1:
                self._next_stage()
            yield Progress(attempt.fraction, epoch=record)
        if self.attempt.best:
            self.network.values[...] = self._best_values

    @property
    def objective(self) -> Objective:
        return self.stages[self.attempt.stage].objective

    @property
    def idle_ranks(self) -> str | None:
        """A warning, if there are too few shards for every rank to have one."""
        if self.shards.count >= self.ranks.count:
            return None
        return (
            f"A batch has {counted(self.shards.count, 'shard')}, so only {self.shards.count} of"
            f" {self.ranks.count} ranks can train. To use all, raise --batch-size or lower"
            " --shard-size."
        )

    @property
    def is_finite(self) -> bool:
        return all(self.ranks.gather(bool(np.isfinite(self.network.values).all())))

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
        self.attempt = Attempt(restarts, lr, Guard(self.stages[0].objective.chance_loss))
        self._best_values = np.zeros(self.network.size if self.settings.patience else 0, np.float32)

    def _next_stage(self) -> None:
        attempt = self.attempt
        attempt.stage, attempt.stage_start = attempt.stage + 1, attempt.step
        attempt.guard, attempt.recent_loss = Guard(self.objective.chance_loss), 0.0
        attempt.best = None
        self.optimizer.state.fill(0)

    def _step(self) -> None:
        attempt, started = self.attempt, time.monotonic()
        key = (self.settings.seed, attempt.restarts)
        epoch = attempt.step // self.shards.steps_per_epoch
        batch = self.shards.batch(key, attempt.step)
        batch_size = sum(map(len, batch))

        @np.errstate(all="ignore")  # The guard deals with overflow.
        def differentiate(shard: int) -> Array:
            self._gradients[shard].fill(0)
            run = Run(
                training=True,
                gradient=self._gradients[shard],
                key=(*key, attempt.step, shard),
                shard=(shard, len(batch)),
                share=len(batch[shard]) / batch_size,
                first_trained=self.network.first_trained,
            )
            return self.objective(batch[shard], epoch, run).astype(np.float64) * run.share

        own_loss = sum(self.pool.map(differentiate, self.shards.own))
        answers = self.ranks.gather((own_loss, self._fraction_after_step(batch_size)))
        loss, reached = sum(loss for loss, _ in answers), max(reached for _, reached in answers)
        start, end = self._bounds[attempt.stage : attempt.stage + 2]
        within = [(fraction - start) / (end - start) for fraction in (attempt.fraction, reached)]
        rate, step = (
            attempt.lr * schedule_factor(self.settings, *within),
            attempt.step - attempt.stage_start,
        )
        self.optimizer.step(self._all_gradients(), rate, step, self.pool)
        if step == 0:  # Trained weights can start out worse than chance on new data.
            attempt.guard.chance_loss = max(attempt.guard.chance_loss, float(loss))
        attempt.step, attempt.fraction = attempt.step + 1, reached
        attempt.recent_loss += loss
        attempt.epoch_loss += loss
        self._step_seconds += max(1 / attempt.step, 0.05) * (
            time.monotonic() - started - self._step_seconds
        )

    @np.errstate(all="ignore")
    def _all_gradients(self) -> list[Array]:
        """Return gradients whose sum is the whole batch's."""
        gradients = list(self._gradients.values())
        if self.ranks.count > 1:
            gradients = [sum(gradients, np.zeros(self.network.size, np.float32))]
            self.ranks.add_up(gradients[0])
        return gradients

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
        is_last, steps = attempt.fraction == 1, attempt.step - attempt.stage_start
        if steps % CHECK_EVERY and not is_last:
            return None
        loss = float(attempt.recent_loss) / ((steps - 1) % CHECK_EVERY + 1)
        attempt.recent_loss = 0.0
        fault = attempt.guard.fault(loss, self.is_finite, is_last)
        if not fault and is_last and attempt.lr >= WILD_RATE * self.safe_lr:
            return self.ranks.from_first(self._fault_of_final_weights)
        return fault

    @np.errstate(all="ignore")
    def _fault_of_final_weights(self) -> str | None:
        """No step has seen the last update, and a short run can die between two checks."""
        if self.objective.beats_guessing(self.shards.spot_checks):
            return None
        return "the network ended up no better than guessing"

    def _restart(self, fault: str) -> str:
        restarts, lr = self.attempt.restarts, self.attempt.lr
        if restarts == self.settings.max_restarts:
            raise Diverged(
                f"Training diverged after {counted(restarts, 'restart')}: at learning rate {lr:.3g}"
                f" {fault}. No checkpoint was written. Try a lower --lr or --weight-decay."
            )
        self._begin(restarts + 1, min(lr / 3, self.safe_lr))
        return (
            f"At learning rate {lr:.3g} {fault}. Restarting with fresh weights at"
            f" {self.attempt.lr:.3g} (restart {restarts + 1} of {self.settings.max_restarts})."
        )

    def _end_epoch(self) -> Record:
        attempt, patience = self.attempt, self.settings.patience
        steps = (attempt.step - 1) % self.shards.steps_per_epoch + 1
        attempt.epochs += 1
        record = {"epoch": attempt.epochs, "loss": float(attempt.epoch_loss) / steps}
        attempt.epoch_loss = 0.0
        is_due = attempt.fraction == 1 or int(attempt.fraction * VALIDATIONS) > attempt.validations
        attempt.validations += is_due
        if self.validation and (patience or is_due):
            record |= self.ranks.gather(self.validation.measure())[0]  # CPUs may round differently.
        if is_due or attempt.epochs <= LONGEST_HISTORY:
            attempt.history.append(record)
        is_last_stage = attempt.stage == len(self.stages) - 1
        if patience and is_last_stage and math.isfinite(record["val_loss"]) and self.is_finite:
            if not attempt.best or _merit(record) > _merit(attempt.best):
                attempt.best, self._best_values[...] = record, self.network.values
            elif attempt.epochs - attempt.best["epoch"] >= patience:
                attempt.fraction = 1.0
        return record


def _merit(record: Record) -> tuple[float, float]:
    return record.get("val_balanced_accuracy", 0.0), -record["val_loss"]
