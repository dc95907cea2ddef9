"""Tells a run that has diverged from one that is merely slow."""

import math
from dataclasses import dataclass

CHECK_EVERY = 8  # Steps. Their mean loss is steady enough to judge.


@dataclass
class Guard:
    """Watches the mean loss of each few steps, against the loss of a network that knows nothing."""

    chance_loss: float
    lowest: float = math.inf
    highest: float = 0.0
    stalled: int = 0

    def fault(self, loss: float, weights_are_finite: bool, is_last: bool) -> str | None:
        """Say what went wrong, if anything did."""
        if not math.isfinite(loss):
            return "the loss is no longer finite"
        if not weights_are_finite:
            return "the weights are no longer finite"
        if loss > 5 * self.chance_loss:
            return "the loss exploded"
        self.lowest, self.highest = min(self.lowest, loss), max(self.highest, loss)
        # A network that once did better, or far worse, and now only guesses has lost its units.
        was_upset = self.lowest < 0.75 * self.chance_loss or self.highest > 1.5 * self.chance_loss
        self.stalled = self.stalled + 1 if was_upset and loss > 0.95 * self.chance_loss else 0
        if self.stalled >= (1 if is_last else 4):
            return "the loss rose and the network stopped learning"
        return None
