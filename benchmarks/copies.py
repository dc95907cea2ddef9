"""Measure the detector of copies, and the sketches that a checkpoint keeps."""

import copy_makers
import numpy as np
from measure import best_seconds, judge, main
from PIL import Image

from imagerec.data.splits import sketches as sketching
from imagerec.data.splits.assignment import assign_folds, split_keys
from imagerec.data.splits.copies import find_copies
from imagerec.data.splits.sketches import is_copy, sketches
from imagerec.data.splits.thumbnails import thumbnails
from imagerec.runtime.machine import keep_freed_memory
from imagerec.runtime.threads import ThreadPool

SEEDS = 8
PHOTO_SETS = ("flowers", "aerial", "groceries", "solar")
# How copies are made, from how many photos, and the most copies of one.
KINDS = [("resaved", 150, 4), ("exposures", 100, 6), ("relit", 100, 6), ("frames", 30, 60)]


def inputs(images, side=32):
    """Shrink photos to `side`, and leave small images as they are."""
    sized = (one.resize((side, side)) if one.width > 32 else one for one in images)
    return np.stack(
        [np.atleast_3d(one if one.mode == "L" else one.convert("RGB")) for one in sized]
    )


def read(folder):
    files = sorted(folder.glob("*/*"))
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    return inputs(map(Image.open, files)), labels


def nearest_neighbour_accuracy(pixels, labels, copies, seed):
    """Cross-validate the classifier that gains most from a leak."""
    rows = pixels.reshape(len(pixels), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    hashes = np.arange(len(rows), dtype=np.uint64)
    folds = assign_folds(split_keys(hashes, 0 * hashes, seed, copies), labels, 5)
    nearest = np.where(folds[:, None] == folds, -1, rows @ rows.T).argmax(axis=1)
    return np.mean(labels[nearest] == labels)


def leaks(data):
    """Labels are random, so an honest score is one half."""
    random = np.random.default_rng(0)
    for name in ("flowers", "solar"):
        files = sorted((data / name / "train").glob("*/*"))
        for kind, photos, most in KINDS:
            counts, make = random.integers(2, most + 1, photos), getattr(copy_makers, kind)
            chosen = (Image.open(file).convert("RGB") for file in random.permutation(files))
            images = [one for n in counts for one in make(next(chosen), n, random)]
            small = inputs(images)
            for side in (32, 224):
                rows, scores = thumbnails(inputs(images, side)), []
                for seed in range(SEEDS):
                    labels = (random.permutation(photos) % 2).repeat(counts)
                    copies = find_copies(rows, None, ThreadPool(1), labels)
                    scores.append(nearest_neighbour_accuracy(small, labels, copies, seed))
                judge(f"{name}, {kind}, {side} pixels: accuracy", np.mean(scores), at_most=0.6)


def clean(data):
    for name in (*PHOTO_SETS, "cifar10", "fashion", "mnist"):
        (pixels, labels), (test, _) = read(data / name / "train"), read(data / name / "test")
        with ThreadPool() as pool:
            copies = find_copies(rows := thumbnails(pixels), None, pool, labels)
            marked = is_copy(thumbnails(test), sketches(rows, copies, pool))
        judge(f"{name}: share of images in sets", np.mean(copies > 0))
        judge(f"{name}: share of test images marked as seen", marked.mean(), at_most=0.01)
        if name in PHOTO_SETS:
            apart, together = (
                np.mean([nearest_neighbour_accuracy(pixels, labels, one, n) for n in range(SEEDS)])
                for one in (None, copies)
            )
            judge(f"{name}: change of accuracy", abs(together - apart), at_most=0.03)


def speed(data):
    keep_freed_memory()
    pixels, labels = read(data / "fashion/train")
    with ThreadPool() as pool:
        copies = find_copies(rows := thumbnails(pixels), None, pool, labels)
        stored = sketches(rows, copies, pool)
        steps = {
            "thumbnails": lambda: pool.map(thumbnails, np.array_split(pixels, 16)),
            "finding copies": lambda: find_copies(rows, None, pool, labels),
            "sketches": lambda: sketches(rows, copies, pool),
            "looking up 10,000": lambda: is_copy(rows[:10_000], stored),
        }
        for name, seconds in zip(steps, best_seconds(*steps.values()), strict=True):
            judge(f"fashion, {name}: seconds", seconds)


def privacy(data):
    """Fit a linear decoder on some digits, and see how much it explains of the others."""
    pixels = np.random.default_rng(0).permutation(read(data / "mnist/train")[0])
    rows, targets = thumbnails(pixels), pixels.reshape(len(pixels), -1).astype(np.float32)

    def explained(bits):
        design = np.column_stack([bits, np.ones(len(bits))]).astype(np.float32)
        known, others = design[:40_000], design[40_000:]
        weights = np.linalg.solve(
            known.T @ known + np.eye(known.shape[1]), known.T @ targets[:40_000]
        )
        return 1 - np.mean((others @ weights - targets[40_000:]) ** 2) / targets.var(axis=0).mean()

    judge("plain sign bits: variance explained", explained(rows @ sketching._grid()[0] > 0))
    for images in (50, 20_000):
        width = sketches(rows[-images:], np.zeros(images, int), ThreadPool(1))[0]
        codes = sketching._codes(
            rows, int(width), images
        ).T.copy()  # Still matched to their images.
        bits = np.unpackbits(codes.view(np.uint8), axis=1)
        judge(f"codes of {images:,} images: variance explained", explained(bits), at_most=0.01)


if __name__ == "__main__":
    main(__doc__, {"leaks": leaks, "clean": clean, "speed": speed, "privacy": privacy})
