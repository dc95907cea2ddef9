"""Which examples each shard of each batch holds, whatever the number of cores."""

import math

from imagerec.backend import Array, random_stream, xp


class Shards:
    """Deals the examples out to the shards once; each shard shuffles its own every epoch."""

    def __init__(self, examples: int, batch_size: int, shard_size: int) -> None:
        self.steps_per_epoch = math.ceil(examples / batch_size)
        self.count = math.ceil(examples // self.steps_per_epoch / shard_size)
        self._partitions = [xp.arange(shard, examples, self.count) for shard in range(self.count)]
        self._shuffled_for: tuple[int, ...] = ()
        self._shuffled: list[Array] = []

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
