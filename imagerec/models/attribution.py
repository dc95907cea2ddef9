"""Which pixels drove an answer, by integrated gradients (Sundararajan et al., 2017)."""

from imagerec.backend import Array, xp
from imagerec.machine import Team
from imagerec.models.classifier import Classifier
from imagerec.nn.layer import Run

STEPS = 32
SMOOTHING = 1 / 24  # Of each side. Single pixels' shares are mostly noise.


def evidence(classifier: Classifier, image: Array, label: int, team: Team) -> Array:
    """Share out among the pixels how far the image raises the label above the other classes.

    The image fades in from its own median colour, and each pixel is credited with its change times
    the mean gradient on the way.
    """
    network, classes = classifier.network, len(classifier.classes)
    blank = xp.median(image, axis=(0, 1)).astype(xp.float32)
    lead = ((xp.arange(classes) == label) - 1 / classes).astype(xp.float32)

    def weighted_gradient(step: int) -> Array:
        # Steps are shortest near the blank image, where normalised networks change fastest.
        along = (step + 0.5) / STEPS
        sides = xp.concatenate(classifier.sides((blank + along**2 * (image - blank))[None]))
        _, backward = network(sides, Run(gradient=xp.zeros(network.size, xp.float32)))
        first, *mirrored = backward(xp.tile(lead / len(sides), (len(sides), 1)))
        gradient: Array = first + sum(one[:, ::-1] for one in mirrored)
        return gradient * (2 * along / STEPS)

    shares = ((image - blank) * sum(team.map(weighted_gradient, range(STEPS)))).sum(axis=2)
    heat: Array = _blur(len(shares)) @ shares @ _blur(shares.shape[1]).T
    return heat


def _blur(side: int) -> Array:
    """Return the matrix of a Gaussian blur that keeps the total."""
    places = xp.arange(side)
    weights: Array = xp.exp(-0.5 * ((places[:, None] - places) / (SMOOTHING * side)) ** 2)
    weights /= weights.sum(axis=0)
    return weights
