"""Gives each piece of the flat vector its update rule, and each step its learning rate."""

import math
from itertools import groupby

import numpy as np

from imagerec.nn.dense import Dense
from imagerec.nn.network import Network
from imagerec.nn.optimizers import AdamW, Advance, FilterMuon, Muon, Rule, RunningMean, Sgd
from imagerec.nn.parameters import Parameter, Role
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings

# Values updated together. They stay in the cache, yet each operation on them takes long enough
# that the threads seldom wait for each other at Python's lock.
PIECE = 100_000
WORTH_SHARING = 1 << 16  # Below this many values, waking the other threads costs more.
# Muon's steps have a fixed length, and at a low rate they get less far than AdamW's. Below this
# rate, those of an MLP therefore shrink only with its square root.
LOW_RATE = 0.005
_BOOKKEEPING: dict[Role, type[Rule]] = {Role.STATISTIC: RunningMean, Role.STATE: Advance}


def schedule_factor(settings: Settings, start: float, end: float) -> float:
    """Return the share of the peak rate for a step between two fractions of the run."""
    if end < settings.warmup:
        return end / settings.warmup
    remaining = min(1.0, (1 - start) / (1 - settings.warmup))
    if settings.schedule == "cosine":
        return (1 - math.cos(math.pi * remaining)) / 2
    return remaining if settings.schedule == "linear" else 1.0


def muon_matrices(network: Network) -> list[Parameter]:
    """Return what Muon can take: the filters or, if there are none, the hidden layers' weights."""
    filters = [parameter for parameter in network.trained if parameter.role == Role.FILTER]
    return filters or [layer.weight for layer in network.body[:-1] if isinstance(layer, Dense)]


class Optimizer:
    """All its state is the one array `state`, whose rows are laid out like the flat vector."""

    def __init__(self, network: Network, settings: Settings) -> None:
        general = Sgd if settings.optimizer == "sgd" else AdamW
        self.state = np.zeros((general.slots, network.size), network.values.dtype)
        self.pieces: list[tuple[slice, Rule, float]] = []  # Each has its share of the rate.

        def assign(span: slice, rule: type[Rule], values: Array, like: Parameter) -> None:
            decay = settings.weight_decay if like.role in (Role.FILTER, Role.WEIGHT) else 0.0
            own_rule = rule(values, self.state[:, span], settings.momentum, decay)
            boost = max(1, math.sqrt(LOW_RATE / settings.lr)) if rule is Muon else 1
            self.pieces.append((span, own_rule, like.rate_share * boost))

        matrices = muon_matrices(network) if settings.optimizer == "muon" else []
        for matrix in sorted(matrices, key=lambda parameter: -parameter.size):
            muon = FilterMuon if matrix.role == Role.FILTER else Muon
            assign(matrix.span, muon, matrix.value.reshape(-1, matrix.shape[-1]), matrix)
        # Neighbours with the same rule are updated together, in pieces that ignore their borders.
        runs = groupby(network.trained, lambda one: (one.role, one.rate_share, one in matrices))
        for (role, _, has_muon), run in runs:
            if has_muon:
                continue
            parameters = list(run)
            rule = _BOOKKEEPING.get(role, general)
            end = parameters[-1].span.stop
            for start in range(parameters[0].span.start, end, PIECE):
                span = slice(start, min(start + PIECE, end))
                assign(span, rule, network.values[span], parameters[0])

    def step(self, gradients: list[Array], rate: float, step: int, pool: ThreadPool) -> None:
        """Sum the shards' gradients in order, and update. The gradients are overwritten."""

        @np.errstate(all="ignore")  # The guard deals with overflow.
        def update(piece: tuple[slice, Rule, float]) -> None:
            span, rule, share = piece
            total = gradients[0][span]
            for gradient in gradients[1:]:
                total += gradient[span]
            rule.update(total, share * rate, step)

        if len(gradients[0]) >= WORTH_SHARING:
            pool.map(update, self.pieces)
        else:
            for piece in self.pieces:
                update(piece)
