"""Plots. Class names go in only as plain text, never as mathematics."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from imagerec.models.heads.scores import Scores
from imagerec.report.text import printable
from imagerec.runtime.backend import Array

BLUE, ORANGE, GREY = "#2563eb", "#ea580c", "#94a3b8"


def learning_curves(history: Sequence[Mapping[str, float]]) -> bytes:
    def plot(axes: Axes, key: str, colour: str, label: str) -> None:
        points = [(record["epoch"], record[key]) for record in history if key in record]
        axes.plot(*zip(*points, strict=True), ".-", color=colour, label=label)
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    is_validated = any("val_loss" in record for record in history)
    figure, panels = _panels(1 + is_validated, 4.6, 3.2)
    plot(panels[0], "loss", BLUE, "Training (smoothed labels)")
    if is_validated:
        plot(panels[0], "val_loss", ORANGE, "Validation")
        plot(panels[1], "val_accuracy", ORANGE, "Validation")
        panels[1].set_ylabel("Validation accuracy")
        panels[1].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Loss")
    panels[0].legend(frameon=False)
    return _encoded(figure, "svg")


def calibration(scores: Scores) -> bytes:
    confidences, accuracies, weights = scores.calibration
    figure, (reliability, spread) = _panels(2, 4.6, 3.2)
    reliability.plot([0, 1], [0, 1], "--", color=GREY, label="Perfect")
    reliability.scatter(confidences, accuracies, 6 + 300 * weights, BLUE, label="Area: weight")
    reliability.set_ylabel("Share that is right")
    reliability.yaxis.set_major_formatter(PercentFormatter(1))
    reliability.legend(frameon=False, markerscale=0.5)
    spread.hist(stated := scores.given[1], np.linspace(0, 1, 21).tolist(), color=BLUE, rwidth=0.9)
    spread.set_ylabel(f"Answers, of {len(stated):,}")
    spread.yaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in (reliability, spread):
        axes.set_xlabel("Stated probability")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _encoded(figure, "svg")


def coverage(scores: Scores) -> bytes:
    points = [(answered, right) for _, answered, right in scores.coverage if answered]
    return _curve(points, "Share of images answered", "Accuracy")


def trade_offs(scores: Scores) -> bytes:
    own = scores.classes[scores.trade_offs[0].label].support
    others = scores.images - own
    points = [(one.false_alarms / others, one.misses / own) for one in scores.trade_offs]
    return _curve(points, "False alarms", "Misses")


def confusion_map(confusion: Array) -> bytes:
    """For more classes than a table can show. They are numbered as in the table of classes."""
    figure, (axes,) = _panels(1, 7.5, 6.5)
    shares = confusion / confusion.sum(axis=1, keepdims=True).clip(1)
    far = len(confusion) + 0.5
    image = axes.imshow(
        shares,
        "Blues",
        "log",
        vmin=0.005,
        vmax=1,
        extent=(0.5, far, far, 0.5),
        interpolation="none",
    )
    axes.set(xlabel="Predicted class, by number", ylabel="True class, by number")
    figure.colorbar(image, label="Share of the true class", format=PercentFormatter(1, 0))
    return _encoded(figure, "svg")


def heat_map(image: Array, heat: Array, title: str, mark: str) -> bytes:
    height, width, _ = image.shape
    figure = Figure((9, 1.2 + min(8, 4 * height / width)), layout="constrained")
    plain, marked = figure.subplots(1, 2)
    plain.imshow(image)
    marked.imshow(image.mean(axis=2), "gray", vmin=0, vmax=255)
    reach = np.abs(heat).max() or 1
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    overlay = marked.imshow(heat, "RdBu_r", vmin=-reach, vmax=reach, alpha=0.7, extent=extent)
    scale = figure.colorbar(overlay, ax=marked, shrink=0.7, ticks=[-reach, 0, reach])
    scale.set_ticklabels(["against", "no effect", "for"])
    for axes in (plain, marked):
        axes.set_axis_off()
    figure.suptitle(printable(title), parse_math=False)
    return _encoded(figure, "png", Software=mark)


def _curve(points: Sequence[tuple[float, float | None]], across: str, up: str) -> bytes:
    figure, (axes,) = _panels(1, 4.6, 3.2)
    axes.plot(*zip(*points, strict=True), "o-", color=BLUE)
    axes.set(xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _encoded(figure, "svg")


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((count * width, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _encoded(figure: Figure, format: str, **metadata: str) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # The font lacks some scripts' letters.
        figure.savefig(encoded := io.BytesIO(), format=format, dpi=110, metadata=metadata)
    return encoded.getvalue()
