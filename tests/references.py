"""Plain implementations and other runtimes, to compare ours with."""

import cv2
import numpy as np
import onnx

from imagerec.onnx.engine import import_runtime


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
    """Run a standard ONNX model in ONNX Runtime, and check that OpenCV gives the same."""
    onnx.checker.check_model(model, full_check=True)
    file, images = model.SerializeToString(), np.ascontiguousarray(images, np.float32)
    probabilities = import_runtime().InferenceSession(file).run(None, {"images": images})[0]
    network = cv2.dnn.readNetFromONNX(np.frombuffer(file, np.uint8))
    for count in (len(images), 1):
        network.setInput(images[:count])
        np.testing.assert_allclose(network.forward(), probabilities[:count], atol=1e-4)
    return probabilities
