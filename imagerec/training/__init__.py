"""The one training loop, with its objectives, shards, schedule and divergence guard."""
