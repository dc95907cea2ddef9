import numpy as np
from helpers import save
from PIL import Image

import imagerec


def scene(random):
    coarse = Image.fromarray(random.integers(0, 256, (5, 6, 3), np.uint8))
    return np.asarray(coarse.resize((120, 100), Image.Resampling.BICUBIC))


def test_resized_and_recompressed_copies_are_found():
    random = np.random.default_rng(0)
    for n in range(150):
        save(f"data/{n % 2}/{n}.png", pixels := scene(random))
        if n < 20:
            Image.fromarray(pixels).resize((60, 50)).save(f"data/0/{n}-copy.jpg", quality=70)
    audit = imagerec.check("data", epochs=1)
    expected = [{f"{n % 2}/{n}.png", f"0/{n}-copy.jpg"} for n in range(20)]
    assert sorted(map(sorted, expected)) == [one.paths for one in sorted(audit.duplicates)]
    assert len(audit.conflicts) == 10


def test_shots_from_a_fixed_camera_are_not_copies():
    random = np.random.default_rng(0)
    stage = scene(random)
    for n in range(30):
        shot = stage.copy()
        shot[n // 6 * 20 :][:8, n % 6 * 20 :][:, :8] //= 2
        save(f"data/{n % 2}/{n}.png", shot)
    assert imagerec.check("data", epochs=1).duplicates == []
