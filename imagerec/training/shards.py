"""Which examples each shard of each batch holds, whatever the number of cores and ranks."""

import math

import numpy as np

from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings

SPOT_CHECKS = 128  # At most.


class Shards:
    """Deals the examples out to the shards once; each shard shuffles its own every epoch."""

    def __init__(self, examples: int, settings: Settings, pool: ThreadPool) -> None:
        ranks = pool.ranks
        self.steps_per_epoch = math.ceil(examples / settings.batch_size)
        self.count = math.ceil(examples // self.steps_per_epoch / settings.shard_size)
        self.own = range(ranks.number, self.count, ranks.count)  # The shards of this rank.
        # The examples on which the first rank tests suspect weights.
        self.spot_checks = np.arange(
            0, examples * ranks.is_first, math.ceil(examples / SPOT_CHECKS)
        )
        self._partitions = [np.arange(shard, examples, self.count) for shard in range(self.count)]
        self._shuffled_for: tuple[int, ...] = ()
        self._shuffled: list[Array] = []

    def needed(self) -> Array:
        """Return the examples that this rank must hold."""
        is_needed = np.zeros(sum(map(len, self._partitions)), bool)
        for examples in (self.spot_checks, *(self._partitions[shard] for shard in self.own)):
            is_needed[examples] = True
        return np.flatnonzero(is_needed)

    def batch(self, key: tuple[int, ...], step: int) -> list[Array]:
        """Return each shard's examples. Batches are evened out, so the last is not tiny."""
        steps = self.steps_per_epoch
        epoch, place = divmod(step, steps)
        if self._shuffled_for != (*key, epoch):
            self._shuffled_for = (*key, epoch)
            order = random_stream(*key, epoch)
            self._shuffled = [order.permutation(partition) for partition in self._partitions]
        return [
            examples[len(examples) * place // steps : len(examples) * (place + 1) // steps]
            for examples in self._shuffled
        ]
