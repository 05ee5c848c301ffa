"""JPEG files to boxes with OpenCV, ONNX Runtime and NumPy, on one thread. It talks as bench-frame does.

onnxruntime_loop.py CARD CLASSES.txt
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import cv2  # type: ignore[import-not-found]
import numpy as np
import onnxruntime  # type: ignore[import-not-found]

MIN_SCORE, MAX_OVERLAP, MOST_BOXES = 0.3, 0.45, 100
Array = Any
# Centres and sizes in pixels of the frame, and scores, each with a row for a box; then labels.
Candidates = tuple[Array, Array, Array, Array]


class Network:
    def __init__(self, file: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        (port,) = self.session.get_inputs()
        self.side: int = port.shape[-1]
        self.tensor = np.zeros(port.shape, np.float32)
        self.inputs = {port.name: self.tensor}

    def run(self) -> Array:
        return self.session.run(None, self.inputs)[0][0]


class FastestDet(Network):
    def candidates(self, image: Array) -> Candidates:
        small = cv2.resize(image, (self.side, self.side), interpolation=cv2.INTER_AREA)
        for plane, channel in zip(self.tensor[0], cv2.split(small), strict=True):
            np.multiply(channel, np.float32(1 / 255), out=plane)
        grid = self.run()
        rows, columns = np.nonzero(grid[0] >= MIN_SCORE ** (1 / 0.6))
        cells = grid[:, rows, columns].T
        frame = image.shape[1::-1]
        centres = (np.stack([columns, rows], 1) + np.tanh(cells[:, 1:3])) / grid.shape[:0:-1] * frame
        sizes = 1 / (1 + np.exp(-cells[:, 3:5])) * frame
        return centres, sizes, cells[:, 0] ** 0.6 * cells[:, 5:].max(1) ** 0.4, cells[:, 5:].argmax(1)


class Yolox(Network):
    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.cells = np.array(
            [(x, y, step) for step in (8, 16, 32) for y, x in np.ndindex((self.side // step,) * 2)]
        )

    def candidates(self, image: Array) -> Candidates:
        frame = np.array(image.shape[1::-1])
        width, height = fitted = frame * self.side // frame.max()
        small = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
        for plane, channel in zip(self.tensor[0], cv2.split(small), strict=True):
            plane[:height, :width] = channel
            plane[height:] = plane[:, width:] = 114
        output = self.run()
        chosen = np.nonzero(output[:, 4] >= MIN_SCORE)
        values, cells = output[chosen], self.cells[chosen]
        scale = cells[:, 2:] * frame / fitted
        centres, sizes = (cells[:, :2] + values[:, :2]) * scale, np.exp(values[:, 2:4]) * scale
        return centres, sizes, values[:, 4] * values[:, 5:].max(1), values[:, 5:].argmax(1)


def detect(network: FastestDet | Yolox, names: list[str], jpeg: bytes) -> list[dict[str, object]]:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    centres, sizes, scores, labels = network.candidates(image)
    starts = centres - sizes / 2
    best = cv2.dnn.NMSBoxesBatched(np.hstack([starts, sizes]), scores, labels, MIN_SCORE, MAX_OVERLAP)
    starts, ends = (np.clip(corners, 0, image.shape[1::-1]) for corners in (starts, starts + sizes))
    boxes = np.hstack([starts, ends - starts])
    return [
        {"label": names[labels[i]], "score": float(scores[i]), "xywh": boxes[i].tolist()}
        for i in best[:MOST_BOXES]
    ]


def main() -> None:
    card_file, classes = map(Path, sys.argv[1:])
    card = json.loads(card_file.read_text())
    network = FastestDet(card["file"]) if card["head"] == "fastestdet" else Yolox(card["file"])
    names = classes.read_text().splitlines()
    cv2.setNumThreads(1)
    for line in sys.stdin:
        jpeg = Path(line.rstrip("\n")).read_bytes()
        start = time.perf_counter()
        boxes = detect(network, names, jpeg)
        print(json.dumps({"seconds": time.perf_counter() - start, "found": {"boxes": boxes}}), flush=True)


if __name__ == "__main__":
    main()
