"""The peer: FastestDet retrained in plain PyTorch, the way that one would first write it.

The ONNX graph runs operator by operator with its convolutions made trainable. Adam, batches of 8, one cycle
with 15% warm-up to 3e-4, the gradient's norm clipped at 10, five epochs, no augmentation.

    ./dev reference python plain_pytorch.py STUDENT.onnx FRAMES LABELS.jsonl CLASSES.txt NEW.onnx SEED

It prints the CPU seconds of its training loop.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found, unused-ignore]
import onnx  # type: ignore[import-not-found, unused-ignore]
import torch  # type: ignore[import-not-found, unused-ignore]
from onnx import numpy_helper
from PIL import Image  # type: ignore[import-not-found, unused-ignore]
from torch.nn import functional  # type: ignore[import-not-found, unused-ignore]

SIDE = 352
GRID = 22
EPOCHS = 5
BATCH = 8
MIN_SCORE = 0.3


class Network:
    def __init__(self, model: Any) -> None:
        self.graph = model.graph
        self.weights = {w.name: torch.tensor(numpy_helper.to_array(w)) for w in self.graph.initializer}
        learning = [name for node in self.graph.node if node.op_type == "Conv" for name in node.input[1:]]
        self.parameters = {name: self.weights[name].requires_grad_() for name in learning}
        self.steps = [
            (node, {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute})
            for node in self.graph.node
        ]

    def __call__(self, images: Any) -> Any:
        values = self.weights | {self.graph.input[0].name: images}
        for node, attributes in self.steps:
            values[node.output[0]] = operate(node.op_type, [values.get(n) for n in node.input], attributes)
        return values[self.graph.output[0].name]

    def store(self) -> None:
        for weight in self.graph.initializer:
            if weight.name in self.parameters:
                trained = self.parameters[weight.name].detach().numpy()
                weight.CopyFrom(numpy_helper.from_array(trained, weight.name))


def operate(op: str, inputs: list[Any], given: dict[str, Any]) -> Any:
    x = inputs[0]
    match op:
        case "Conv":
            bias = inputs[2] if len(inputs) > 2 else None
            return functional.conv2d(
                x, inputs[1], bias, given["strides"], given["pads"][:2], 1, given["group"]
            )
        case "MaxPool":
            return functional.max_pool2d(x, given["kernel_shape"], given["strides"], given["pads"][:2])
        case "AveragePool":
            return functional.avg_pool2d(x, given["kernel_shape"], given["strides"], given["pads"][:2])
        case "Pad":
            pads = inputs[1].tolist()
            return functional.pad(x, [pads[3], pads[7], pads[2], pads[6]])
        case "Reshape":
            shape = inputs[1].tolist()
            # The batch is baked into the first reshape of each channel shuffle.
            return x.reshape(shape if -1 in shape else [-1, *shape[1:]])
        case "Gather":
            return x.select(given.get("axis", 0), int(inputs[1]))
        case "Transpose":
            return x.permute(given["perm"])
        case "Concat":
            return torch.cat(inputs, given["axis"])
        case "Resize":
            return functional.interpolate(x, scale_factor=2)
        case "Softmax":
            return x.softmax(given["axis"])
        case _:
            return {"Relu": torch.relu, "Sigmoid": torch.sigmoid, "Add": torch.add}[op](*inputs)


def read_frames(folder: Path, labels: Path, classes: list[str]) -> tuple[Any, list[Any]]:
    """The images, and for each a row per box: class, centre and size, as fractions of the frame."""
    images, boxes = [], []
    for line in map(json.loads, labels.read_text().splitlines()):
        image = Image.open(folder / Path(line["image"]).name).convert("RGB")
        rows = []
        for box in line["boxes"]:
            x, y, width, height = np.array(box["xywh"]) / (image.size * 2)
            if box["score"] > MIN_SCORE and box["label"] in classes:
                rows.append([classes.index(box["label"]), x + width / 2, y + height / 2, width, height])
        boxes.append(torch.tensor(rows, dtype=torch.float32).reshape(-1, 5))
        pixels = np.array(image.resize((SIDE, SIDE), Image.Resampling.BOX))
        images.append(torch.tensor(pixels).permute(2, 0, 1).flip(0))
    return torch.stack(images), boxes


def loss_of(output: Any, boxes: list[Any]) -> Any:
    """The four cells around a box's centre are positive, and their objectness is to be their IoU."""
    item = torch.cat([torch.full((len(rows),), i) for i, rows in enumerate(boxes)]).repeat_interleave(4)
    truth = torch.cat(boxes).repeat_interleave(4, 0)
    corners = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]]).repeat(len(truth) // 4, 1)
    cell = (truth[:, 1:3] * GRID).long() + corners
    inside = (cell < GRID).all(1)
    item, truth, cell = item[inside], truth[inside], cell[inside]

    found = output[item, :, cell[:, 1], cell[:, 0]]
    centre, size = (cell + found[:, 1:3].tanh()) / GRID, found[:, 3:5].sigmoid()
    start = torch.max(centre - size / 2, truth[:, 1:3] - truth[:, 3:] / 2)
    end = torch.min(centre + size / 2, truth[:, 1:3] + truth[:, 3:] / 2)
    shared = (end - start).clamp(min=0).prod(1)
    iou = shared / (size.prod(1) + truth[:, 3:].prod(1) - shared + 1e-12)

    objectness = torch.zeros_like(output[:, 0])
    objectness[item, cell[:, 1], cell[:, 0]] = iou.detach()
    total = functional.binary_cross_entropy(output[:, 0], objectness, reduction="sum")
    total += 5 * (1 - iou**2).sum() - (found[:, 5:].gather(1, truth[:, :1].long()) + 1e-12).log().sum()
    return total / max(len(truth), 1)


def main(student: str, frames: str, labels: str, classes: str, out: str, seed: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(int(seed))
    model = onnx.load(student)
    network = Network(model)
    images, boxes = read_frames(Path(frames), Path(labels), Path(classes).read_text().splitlines())
    optimiser = torch.optim.Adam(network.parameters.values())
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-4, steps, pct_start=0.15)

    start = time.process_time()
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            loss_of(network(images[batch] / 255), [boxes[i] for i in batch]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters.values(), 10)
            optimiser.step()
            schedule.step()
    print(time.process_time() - start)
    network.store()
    onnx.save(model, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
