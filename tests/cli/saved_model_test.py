"""ONNX Runtime runs what `train` saves to the answers that `infer` gives. Takes the program's path."""

import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import numpy as np
    import onnxruntime
except ImportError as error:
    print(f"skipped: this Python has no {error.name}; pip install onnxruntime numpy")
    sys.exit(77)


def idx(values):
    return bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()


random = np.random.default_rng(0)
labels = random.integers(0, 4, 48, np.uint8)
images = random.integers(0, 60, (48, 12, 12), np.uint8)
images[np.arange(48), 2 * labels + 1] += 190
pixels = (images[:, None] / 255).astype(np.float32)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "t10k-images-idx3-ubyte").write_bytes(idx(images))
    (folder / "t10k-labels-idx1-ubyte").write_bytes(idx(labels))
    np.save(folder / "pixels.npy", pixels)
    for arguments in (
        "train --data . --batch 8 --learning-rate 0.004 --save first.onnx",
        "train --data . --batch 8 --epochs 1 --model first.onnx --save second.onnx",
        "infer second.onnx --input pixels.npy --output . --budget 0",
    ):
        subprocess.run([sys.argv[1], *arguments.split()], cwd=folder, check=True)

    (theirs,) = onnxruntime.InferenceSession(folder / "second.onnx").run(None, {"pixels": pixels})
    ours = np.load(folder / "output_0.npy")
    assert np.abs(theirs - ours).max() <= 1e-5 * np.abs(ours).max()
    assert (theirs.argmax(axis=1) == labels).all()
