"""DRAW (Gregor et al., 2015): a VAE that builds an image over several steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imagerec.nn.activations import sigmoid
from imagerec.nn.dense import Dense
from imagerec.nn.generative.base import Generative, Likelihood, Loss, bernoulli
from imagerec.nn.generative.glimpse import CONTROLS, Window
from imagerec.nn.generative.latent import draw_latent, pixel_nats
from imagerec.nn.layer import BATCH, Backward, Run, expect_layout, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, zeros
from imagerec.nn.recurrent import Lstm
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.threads import ThreadPool


class State(NamedTuple):
    """What passes from step to step, or its gradient. An LSTM's state is its h and c."""

    canvas: Array
    encoder: Array
    decoder: Array


@dataclass(eq=False)
class Draw(Generative):
    """`window` is the side of the attention grid, or 0 to read and write whole images.

    The features are the code's means at every step.
    """

    height: int
    width: int
    units: int
    code: int
    steps: int
    window: int

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "flat")
        self.channels = shape[-1] // (self.height * self.width)
        patch = self.channels * self.window**2 or shape[-1]
        controls = CONTROLS if self.window else 0
        # A filter sums to 1, so written patches are scaled to keep them on the pixels' scale.
        self.gain = self.height * self.width / max(1, self.window) ** 2
        self.encoder, self.decoder = Lstm(self.units), Lstm(self.units)
        self.moments, self.reader = Dense(2 * self.code), Dense(controls)
        self.writer = Dense(patch + controls)
        inputs = {"encoder": 2 * patch + 3 * self.units, "decoder": self.code + 2 * self.units}
        for name in ("encoder", "moments", "decoder", "reader", "writer"):
            getattr(self, name).build((BATCH, inputs.get(name, self.units)), scope.child(name))
        self.reader.weight.initialise = zeros
        self.background = scope.parameter("canvas", shape[-1:], Role.OFFSET, self._mean_logits)
        return (BATCH, self.steps * self.code)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        codes, _, _, backward = self._unroll(x, run, None)
        return codes, lambda dy: backward(dy, np.zeros_like(x), 0.0)

    def stages(self) -> list[tuple[Loss, float]]:
        return [(self.loss, 1.0)]

    def loss(self, x: Array, run: Run) -> Array:
        return np.asarray(self._bound(bernoulli(x, run.random), run, run.random).mean())

    def likelihood(self, pool: ThreadPool) -> Likelihood:
        return lambda x, random: {"nats_bound": self._bound(x, Run(), random)}

    def reconstruct(self, x: Array) -> Array:
        return sigmoid(self._unroll(x, Run(), None)[2])

    def sample(self, count: int, random: Random) -> Array:
        return self.frames(count, random)[-1][0]

    def frames(self, count: int, random: Random) -> list[tuple[Array, Array | None]]:
        """Draw new images. Return the canvases after each step, with the windows' edges."""
        (canvas, _, state), frames = self._start(count), []
        for _ in range(self.steps):
            code = random.standard_normal((count, self.code), np.float32)
            state, _ = self.decoder(np.hstack([code, state]), Run())
            stroke, _ = self.writer(state[:, : self.units], Run())
            canvas = canvas + self._write(stroke)[0]
            box = self._window(stroke[:, -CONTROLS:]).box() if self.window else None
            frames.append((sigmoid(canvas), box))
        return frames

    def filters(self) -> Array:
        """Return what each of the decoder's units writes, through a window on the whole image."""
        strokes = self.writer.weight.value.copy()
        strokes[:, strokes.shape[1] - self.reader.units :] = 0
        return self._write(strokes)[0]

    def _bound(self, x: Array, run: Run, random: Random) -> Array:
        codes, divergence, canvas, backward = self._unroll(x, run, random)
        if run.gradient is not None:
            weight = run.share / len(x)
            backward(np.zeros_like(codes), (sigmoid(canvas) - x) * weight, weight)
        bounds: Array = pixel_nats(canvas, x) + divergence
        return bounds

    def _start(self, count: int) -> State:
        rest = np.zeros((count, 2 * self.units), self.background.value.dtype)
        return State(self.background.value[None].repeat(count, axis=0), rest, rest)

    def _unroll(
        self, x: Array, run: Run, random: Random | None
    ) -> tuple[Array, Array, Array, Callable[[Array, Array, float], Array]]:
        """Return the codes, their total divergence, the final canvas, and the backward function."""
        state, steps = self._start(len(x)), []
        for _ in range(self.steps):
            state, *step = self._step(x, state, run, random)
            steps.append(step)
        codes, divergences, step_backwards = zip(*steps, strict=True)

        def backward(d_codes: Array, d_canvas: Array, divergence_weight: float) -> Array:
            d_state, dx = State(d_canvas, 0 * state.encoder, 0 * state.decoder), np.zeros_like(x)
            for step, d_code in reversed(list(enumerate(np.hsplit(d_codes, self.steps)))):
                d_state, d_image = step_backwards[step](d_state, d_code, divergence_weight)
                dx += d_image
            run.accumulate(self.background, sum_rows(d_state.canvas))
            return dx

        return np.hstack(codes), np.sum(divergences, axis=0), state.canvas, backward

    def _step(
        self, x: Array, state: State, run: Run, random: Random | None
    ) -> tuple[State, Array, Array, Callable[[State, Array, float], tuple[State, Array]]]:
        units, drawn = self.units, sigmoid(state.canvas)
        heard = state.decoder[:, :units]
        glimpse, read_backward = self._read(x, x - drawn, heard, run)
        encoder, encoder_backward = self.encoder(np.hstack([glimpse, heard, state.encoder]), run)
        moments, moments_backward = self.moments(encoder[:, :units], run)
        code, divergence, latent_backward = draw_latent(moments, random)
        decoder, decoder_backward = self.decoder(np.hstack([code, state.decoder]), run)
        stroke, stroke_backward = self.writer(decoder[:, :units], run)
        paint, write_backward = self._write(stroke)

        def backward(d: State, d_code: Array, divergence_weight: float) -> tuple[State, Array]:
            d.decoder[:, :units] += stroke_backward(write_backward(d.canvas))
            d_drawn_code, d_decoder = np.hsplit(decoder_backward(d.decoder), [self.code])
            d_moments = latent_backward(d_code + d_drawn_code, divergence_weight)
            d.encoder[:, :units] += moments_backward(d_moments)
            parts = [glimpse.shape[1], glimpse.shape[1] + units]
            d_glimpse, d_heard, d_encoder = np.hsplit(encoder_backward(d.encoder), parts)
            d_image, d_error, d_steering = read_backward(d_glimpse)
            d_decoder[:, :units] += d_heard + d_steering
            d_canvas = d.canvas - d_error * drawn * (1 - drawn)
            return State(d_canvas, d_encoder, d_decoder), d_image + d_error

        return State(state.canvas + paint, encoder, decoder), code, divergence, backward

    def _read(
        self, image: Array, error: Array, heard: Array, run: Run
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array, Array]]]:
        if not self.window:
            size = image.shape[1]
            return np.hstack([image, error]), lambda d: (d[:, :size], d[:, size:], 0 * heard)
        controls, controls_backward = self.reader(heard, run)
        both = np.concatenate([self._as_planes(image), self._as_planes(error)], axis=1)
        patches, window_backward = self._window(controls).read(both)

        def backward(d_glimpse: Array) -> tuple[Array, Array, Array]:
            d_both, d_controls = window_backward(d_glimpse.reshape(patches.shape))
            d_image, d_error = map(_as_rows, np.split(d_both, 2, axis=1))
            return d_image, d_error, controls_backward(d_controls)

        return patches.reshape(len(image), -1), backward

    def _write(self, stroke: Array) -> tuple[Array, Backward]:
        if not self.window:
            return stroke, lambda d_paint: d_paint
        patches = self.gain * stroke[:, :-CONTROLS].reshape(
            -1, self.channels, self.window, self.window
        )
        paint, window_backward = self._window(stroke[:, -CONTROLS:]).write(patches)

        def backward(d_paint: Array) -> Array:
            d_patches, d_controls = window_backward(self._as_planes(d_paint))
            return np.hstack([self.gain * d_patches.reshape(len(stroke), -1), d_controls])

        return _as_rows(paint), backward

    def _window(self, controls: Array) -> Window:
        return Window(controls, self.window, self.height, self.width)

    def _as_planes(self, rows: Array) -> Array:
        return rows.reshape(len(rows), self.height, self.width, -1).transpose(0, 3, 1, 2)


def _as_rows(planes: Array) -> Array:
    return planes.transpose(0, 2, 3, 1).reshape(len(planes), -1)
