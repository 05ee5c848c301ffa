"""Checks the ONNX files that are named, times them in turns on one thread, and prints JSON.

It needs the reference programs: ./dev reference python bench/peers/time_onnx.py FILE...
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx  # type: ignore[import-not-found]
import onnxruntime  # type: ignore[import-not-found]

ROUNDS = 20
RUNS_IN_TURN = 4


class Subject:
    def __init__(self, file: str) -> None:
        onnx.checker.check_model(file, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        if "vnni" not in Path("/proc/cpuinfo").read_text():  # as Canopy does
            options.add_session_config_entry("session.x64quantprecision", "1")
        with tempfile.NamedTemporaryFile(suffix=".onnx") as optimised:
            options.optimized_model_filepath = optimised.name
            self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
            self.operators = [node.op_type for node in onnx.load(optimised.name).graph.node]
        (port,) = self.session.get_inputs()
        self.inputs = {port.name: np.random.default_rng(0).random(port.shape, np.float32)}
        self.times: list[float] = []

    def take_turn(self) -> None:
        self.session.run(None, self.inputs)  # brings the model back into the caches
        for _ in range(RUNS_IN_TURN):
            start = time.thread_time()
            self.session.run(None, self.inputs)
            self.times.append(time.thread_time() - start)

    def result(self) -> dict[str, float]:
        return {
            "seconds": statistics.median(self.times),
            "integer": self.operators.count("QLinearConv"),
            "convolutions": sum(operator.endswith("Conv") for operator in self.operators),
        }


if __name__ == "__main__":
    subjects = [Subject(file) for file in sys.argv[1:]]
    for subject in subjects * ROUNDS:
        subject.take_turn()
    print(json.dumps([subject.result() for subject in subjects]))
