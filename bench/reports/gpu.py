"""Detection on the first GPU: accuracy, predicted co-runs, frame rate, and frames beside a retraining.

It needs a CUDA GPU, a build with a CUDA LibTorch, and PyTorch, ONNX and Pillow in the Python that runs it.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from live import CANOPY, ROOT, SHARED_DATA, Json, Tree, live_tree
from report import Effort, Row

SCENE = SHARED_DATA / "vision/pets2009/s2l1"
STUDENT = {"file": str(SHARED_DATA / "vision/models/fastestdet_352.onnx"), "head": "fastestdet"}
TEACHER = {"file": str(SHARED_DATA / "vision/models/yolox_nano_416.onnx"), "head": "yolox"}
BOX = {"name": "box", "gpus": [0], "plugins": [str(ROOT / "build/lib/libcanopy_gpu_kinds.so")]}
ON_GPU = {"needs": {"pu": "gpu"}}
DETECT = {"kind": "detect", "after": "frame", "params": {"model": STUDENT}, **ON_GPU}
COMPUTE = {"kind": "trial", "params": {"rounds": 40_000}, **ON_GPU}
RATE, DEADLINE = 30, "33ms"
CAMERAS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192)
TENANTS = range(1, 9)


def row(what: str, figure: float, wanted: str = "") -> Row:
    print(f"  {what}: {figure:.4g}", file=sys.stderr)
    return {"what": what, "figure": float(figure), "wanted": wanted}


def accuracy() -> Iterator[Row]:
    with live_tree([BOX]) as tree:
        for card in (STUDENT, TEACHER):
            command = ["model", "eval", tree.new_file(card), "--annotations", SCENE / "annotations.json"]
            cpu, gpu = (tree.start(*command, *flags).runs()[0]["ap"] for flags in ([], ["--gpu"]))
            yield row(f"{card['head']}: AP on the CPU", cpu)
            yield row(f"{card['head']}: AP on the GPU, less that", gpu - cpu, "within 0.005")


def co_runs(task: Json, effort: Effort) -> Iterator[Row]:
    """Each run is so many tasks that start together. The node learns from runs of one, and is calibrated."""
    frame = ["--input", f"frame={min((SCENE / 'images').iterdir())}"]
    with live_tree([BOX]) as tree:

        def graph(tenants: int, deadline: str = "1s") -> Path:
            tasks = [{"id": f"t{number}", **task} for number in range(tenants)]
            return tree.new_file({"deadline": deadline, "inputs": ["frame"], "tasks": tasks})

        def runs(tenants: int, count: int, deadline: str = "1s") -> list[Json]:
            schedule = ["--count", count, "--rate", 15]
            return tree.start("submit", graph(tenants, deadline), "--node", "box", *frame, *schedule).runs()

        runs(1, 1, "120s")
        runs(max(TENANTS), 1, "120s")
        tree.start("calibrate", "--node", "box", "--graph", graph(1), *frame, "--within", "40s").runs()
        for tenants in TENANTS:
            runs(1, 10 if effort.quick else 32)
            # Later predictions have learned from the co-runs themselves.
            done = runs(tenants, 1)
            predicted = done[0]["predicted_s"]
            done += runs(tenants, 10 * effort.rounds)
            if failed := [run["reason"] for run in done if run["outcome"] != "ok"]:
                raise RuntimeError(failed[0])
            error = predicted / statistics.median(run["latency_s"] for run in done) - 1
            yield row(
                f"{task['kind']}, {tenants} at once: error of the prediction in %", 100 * error, "within 5"
            )


def share_on_time(tree: Tree, meanwhile: Callable[[], object]) -> float:
    watch = tree.start("watch", "--node", "box")
    meanwhile()
    watch.process.terminate()
    watch.process.wait()
    lines = [json.loads(line) for line in watch.lines.read_text().split("\n")[:-1]]
    frames = [line for line in lines if "outcome" in line]
    on_time = [frame["outcome"] for frame in frames].count("ok")
    return on_time / max(int(sum(frame["frames"] for frame in frames)), 1)


@contextmanager
def cameras(count: int) -> Iterator[Tree]:
    stream = {"source": str(SCENE / "images"), "rate": RATE, "deadline": DEADLINE}
    graph = {"tasks": [{"id": "detect", **DETECT}], "outputs": ["detect"]}
    streams = [{"name": f"camera{number}", **stream, "graph": graph} for number in range(count)]
    with live_tree([{**BOX, "streams": streams}]) as tree:
        # Streams start once their model is loaded.
        for _ in range(30):
            if share_on_time(tree, lambda: time.sleep(1)) > 0:
                break
        time.sleep(2)
        yield tree


def canopy_share(count: int, seconds: int) -> float:
    with cameras(count) as tree:
        return share_on_time(tree, lambda: time.sleep(seconds))


def eager_share(count: int, seconds: int) -> float:
    script = ROOT / "bench/peers/eager_camera.py"
    command = [sys.executable, str(script), STUDENT["file"], str(SCENE / "images"), str(seconds)]
    loops = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(count)
    ]
    try:
        if any(loop.stdout is None or loop.stdout.readline() != "ready\n" for loop in loops):
            raise RuntimeError(f"not all of {count} eager loops started, so their best is unknown")
        start = time.monotonic() + 0.2
        for number, loop in enumerate(loops):
            print(start + number / count / RATE, file=loop.stdin, flush=True)
        return sum(int(loop.communicate()[0]) for loop in loops) / (count * seconds * RATE)
    finally:
        for loop in loops:
            loop.kill()


def most_frames(share_of: Callable[[int, int], float], effort: Effort) -> tuple[float, int]:
    """The most frames a second that end in time, and the most cameras of which 99% do."""
    best, served = 0.0, CAMERAS[0]
    for count in CAMERAS[:: 2 if effort.quick else 1]:
        share = share_of(count, 3 if effort.quick else 8)
        print(f"  {share_of.__name__}: {share:.1%} with {count} cameras", file=sys.stderr)
        best = max(best, share * count * RATE)
        served = count if share >= 0.99 else served
        if share < 0.8:
            break
    return best, served


def beside_retraining(count: int, effort: Effort) -> Row:
    sample = {
        "id": "sample",
        "kind": "sample_frames",
        "params": {"source": str(SCENE / "images"), "frames": 128},
    }
    params = {"student": STUDENT, "teacher": TEACHER, "epochs": 10 * effort.rounds, "frozen_layers": 0}
    graph = {
        "tasks": [sample, {"id": "retrain", "kind": "retrain", "after": "sample", "params": params, **ON_GPU}]
    }
    with cameras(count) as tree:
        reports: list[Json] = []
        share = share_on_time(tree, lambda: reports.extend(tree.submit(graph, "box").runs()))
    if reports[0]["outcome"] != "ok":
        raise RuntimeError(reports[0]["reason"])
    return row(f"{count} cameras during a retraining: % of frames on time", 100 * share, "at least 99")


def run(effort: Effort) -> list[Row]:
    (hardware,) = map(json.loads, subprocess.check_output([CANOPY, "hw", "--json"]).splitlines())
    gpus = [part["model"] for part in hardware["components"] if "cuda" in part]
    if not gpus or not (ROOT / "build/lib/libcanopy_libtorch_cuda.so").exists() or not SCENE.exists():
        return [{"what": f"skipped: needs a CUDA GPU, a LibTorch with CUDA and the data in {SHARED_DATA}"}]
    rows: list[Row] = [{"what": gpus[0]}, *accuracy(), *co_runs(COMPUTE, effort), *co_runs(DETECT, effort)]
    (ours, served), (theirs, _) = most_frames(canopy_share, effort), most_frames(eager_share, effort)
    rows += [row("Canopy: frames a second within 33 ms", ours), row("Eager PyTorch: the same", theirs)]
    if theirs > 0:
        rows.append(row("The ratio", ours / theirs, "at least 2"))
    return [*rows, beside_retraining(max(served // 2, 1), effort)]
