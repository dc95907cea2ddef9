"""Plain implementations and other runtimes, to compare ours with."""

import numpy as np
import onnx
import onnxruntime


def naive(x, weight, stride=1, padding=1):
    size = len(weight)
    x = np.pad(x, [(padding, padding)] * 2 + [(0, 0)] * 2)
    return np.array(
        [
            [
                np.einsum("uvnc,uvck->nk", x[i : i + size, j : j + size], weight)
                for j in range(0, x.shape[1] - size + 1, stride)
            ]
            for i in range(0, len(x) - size + 1, stride)
        ]
    )


def onnx_probabilities(model, images):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"images": images.astype(np.float32)})[0]
