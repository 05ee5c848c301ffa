"""eager_camera.py MODEL.onnx IMAGES SECONDS: one camera as a plain eager PyTorch loop would serve it.

It takes a frame 30 times a second, skips those that it is too late for, and prints how many it finished
within 33 ms. It knows FastestDet's operators and preprocessing, and is spared the decoding of boxes.
"""

import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

torch, onnx, numpy, pillow = map(importlib.import_module, ["torch", "onnx", "numpy", "PIL.Image"])
nn = torch.nn.functional
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RATE, DEADLINE = 30, 0.033

# Each takes the node's attributes, then its operands.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": lambda a, x, w, b=None: nn.conv2d(
        x, w, b, a["strides"], a["pads"][:2], a["dilations"], a["group"]
    ),
    "MaxPool": lambda a, x: nn.max_pool2d(x, a["kernel_shape"], a["strides"], a["pads"][:2]),
    "AveragePool": lambda a, x: nn.avg_pool2d(x, a["kernel_shape"], a["strides"], a["pads"][:2]),
    "Pad": lambda a, x, pads, *_: nn.pad(x, [pads[3], pads[7], pads[2], pads[6]]),
    "Resize": lambda a, x, _, scales: nn.interpolate(x, scale_factor=scales[2:]),
    "Reshape": lambda a, x, shape: x.reshape(shape),
    "Transpose": lambda a, x: x.permute(a["perm"]),
    "Gather": lambda a, x, index: x.select(a["axis"], index),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Softmax": lambda a, x: x.softmax(a["axis"]),
    "Sigmoid": lambda a, x: x.sigmoid(),
    "Relu": lambda a, x: x.relu(),
    "Add": lambda a, x, y: x + y,
}


def load(path: str) -> Callable[[Any], Any]:
    graph = onnx.load(path).graph
    arrays = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    learned = {name for node in graph.node if node.op_type == "Conv" for name in node.input[1:]}
    constants = {
        name: torch.tensor(array, device=DEVICE) if name in learned else array.tolist()
        for name, array in arrays.items()
    }
    steps = [
        (
            OPERATORS[node.op_type],
            {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute},
            list(node.input),
            node.output[0],
        )
        for node in graph.node
    ]

    def forward(image: Any) -> Any:
        values = {**constants, graph.input[0].name: image}
        for operator, attributes, inputs, output in steps:
            values[output] = operator(attributes, *(values.get(name) for name in inputs))
        return values[graph.output[0].name]

    return forward


def main() -> None:
    model, images, seconds = load(sys.argv[1]), sorted(Path(sys.argv[2]).iterdir()), float(sys.argv[3])
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)

    def serve(number: int) -> None:
        frame = torch.from_numpy(numpy.array(pillow.open(images[number % len(images)]))).to(DEVICE)
        model(nn.interpolate(frame.permute(2, 0, 1).flip(0)[None] / 255, (352, 352), mode="area")).cpu()

    for number in range(5):
        serve(number)
    print("ready", flush=True)
    start, on_time = float(sys.stdin.readline()), 0
    for number in range(int(seconds * RATE)):
        taken = start + number / RATE
        if time.monotonic() < taken + DEADLINE / 2:
            time.sleep(max(taken - time.monotonic(), 0))
            serve(number)
            on_time += time.monotonic() <= taken + DEADLINE
    print(on_time)


if __name__ == "__main__":
    main()
