"""Nodes with GPUs: on a fake driver everywhere, and on the machine's own where it has one."""

import functools
import json
import os
import shutil
import signal
import subprocess

import conftest
import pytest
from conftest import BUILD
from test_model import needs_models

FAKES = BUILD / "tests/tasks/gpu/fakes"
CUDA_MODULE = "libcanopy_libtorch_cuda.so"
FIRST_UUID = "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0"
BOX = {"name": "box", "gpus": [0], "plugins": [str(BUILD / "lib/libcanopy_gpu_kinds.so")]}


@functools.cache
def gpus_with(library_path):
    environment = {**os.environ, "LD_LIBRARY_PATH": library_path}
    lines = subprocess.check_output([BUILD / "bin/canopy-gpu", "list"], env=environment).splitlines()
    return json.loads(lines[-1])["devices"]


class Fake:
    def __init__(self, canopy, monkeypatch):
        if "without nvcc" in gpus_with(str(FAKES))[0]["obstacle"]:
            assert "CI" not in os.environ, "the CUDA kernels were not built"
            pytest.skip("needs a build with nvcc")
        self.folder, self.patch, self.file = canopy.folder, monkeypatch, canopy.folder / "driver.log"
        self.file.touch()
        monkeypatch.setenv("LD_LIBRARY_PATH", str(FAKES))
        monkeypatch.setenv("FAKE_GPU_LOG", str(self.file))
        monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(self.folder))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def play(self, words):
        self.patch.setenv("FAKE_GPU", words)

    def install_libtorch(self):
        """Copies the programs to where the stand-in for LibTorch's CUDA half lies beside them."""
        if not (FAKES / CUDA_MODULE).exists():
            pytest.skip("needs a build with LibTorch")
        shutil.copytree(BUILD / "bin", self.folder / "bin")
        (self.folder / "lib").mkdir()
        for library in (BUILD / "lib").iterdir():
            if library.name != CUDA_MODULE:
                (self.folder / "lib" / library.name).symlink_to(library)
        (self.folder / "lib" / CUDA_MODULE).symlink_to(FAKES / CUDA_MODULE)
        self.patch.setattr(conftest, "PROGRAM", self.folder / "bin/canopy")

    def calls(self):
        return [line.split(" ", 1)[1] for line in self.file.read_text().splitlines()]


@pytest.fixture
def fake(canopy, monkeypatch):
    return Fake(canopy, monkeypatch)


@pytest.fixture(params=["fake", "real"])
def gpu(request):
    """The fake, or None for a real one."""
    if request.param == "fake":
        return request.getfixturevalue("fake")
    if not any(not gpu["obstacle"] for gpu in gpus_with(os.environ.get("LD_LIBRARY_PATH", ""))[:1]):
        pytest.skip("needs a CUDA GPU")
    return None


@pytest.fixture
def models(gpu):
    if gpu:
        gpu.install_libtorch()
    elif not (BUILD / "lib" / CUDA_MODULE).exists():
        pytest.skip("needs a LibTorch with CUDA")
    return gpu


def hardware(canopy, *arguments):
    (graph,) = canopy.lines("hw", *arguments)
    return {part["name"]: part for part in graph["components"]}, {frozenset(link) for link in graph["links"]}


def trial(do="compute", deadline="30s", **more):
    task = {"id": "t", "kind": "trial", "params": {"do": do}, "needs": {"pu": "gpu"}} | more
    return {"tasks": [task], "outputs": ["t"]} | ({"deadline": deadline} if deadline else {})


def worker_of(canopy, graph):
    report = canopy.submit(graph, "box", "--out", "out")
    assert report["outcome"] == "ok", report
    pu_class, pid = (canopy.folder / "out/t").read_text().split()
    assert report["tasks"][0]["pu"].startswith(pu_class)
    return pu_class, int(pid)


def test_discovery_gives_memory_links_and_power(canopy, fake):
    parts, links = hardware(canopy)
    gpu = parts["gpu0"]
    assert (gpu["role"], gpu["model"], gpu["slots"], gpu["path"]) == ("pu", 'Fake "GPU"', 8, ["gpu0-memory"])
    facts = [
        gpu["cuda"][key] for key in ("selector", "multiprocessors", "copy_engines", "power_limit_w", "shares")
    ]
    assert facts == [FIRST_UUID, 132, 3, 300, "green contexts"]
    assert 11 << 30 < gpu["cuda"]["room_bytes"] < 12 << 30
    assert parts["gpu1-memory"]["capacity_bytes"] == 16 << 30
    rates = [
        parts[name]["bandwidth_bytes_per_s"] for name in ("gpu0-memory", "gpu0-pcie", "gpu0-gpu1-nvlink")
    ]
    assert rates == pytest.approx([1024e9, 31.5e9, 100e9], rel=0.001)
    assert {frozenset([name, "gpu0-gpu1-nvlink"]) for name in ("gpu0", "gpu1")} <= links
    assert "132 SMs" in canopy.run("hw").stdout

    fake.play("nvswitch")
    assert frozenset(["gpu1-nvswitch-nvlink", "nvswitch"]) in hardware(canopy)[1]
    fake.play("mig")
    assert hardware(canopy)[0]["gpu0"]["cuda"]["selector"].startswith("MIG-b0b0")


def test_a_gpu_takes_its_place_on_the_bus_and_a_hidden_one_says_so(canopy, fake, monkeypatch):
    sets = 'cpuset="0x{0:x}" complete_cpuset="0x{0:x}" nodeset="0x1" complete_nodeset="0x1"'
    cpu = min(os.sched_getaffinity(0))
    if cpu >= 32:
        pytest.skip("needs one of the first 32 CPUs")
    sets = sets.format(1 << cpu)
    cards = "".join(
        f'<object type="PCIDev" pci_busid="0000:{bus}:00.0" pci_type="0302 [10de:20b0] [0000:0000] a1" '
        'pci_link_speed="4.0"/>'
        for bus in ("3b", "3c", "3d")
    )
    xml = (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">'
        f'<object type="Machine" os_index="0" {sets}>'
        f'<object type="NUMANode" os_index="0" {sets}/><object type="PU" os_index="{cpu}" {sets}/>'
        f'<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[3b-3d]">{cards}</object>'
        "</object></topology>"
    )
    monkeypatch.setenv("HWLOC_XMLFILE", str(canopy.write(xml, "machine.xml")))
    fake.play("nvml-broken")
    parts, links = hardware(canopy)
    assert {frozenset([name, "bridge0"]) for name in ("gpu0-pcie", "gpu1-pcie")} <= links
    assert parts["gpu1-pcie"]["bandwidth_bytes_per_s"] == 4e9
    (hidden,) = [part for name, part in parts.items() if name.startswith("pci-")]
    assert hidden["name"] == "pci-0000:3d:00.0" and "CUDA does not list" in hidden["note"]


def test_a_jetsons_gpu_hangs_on_system_memory_and_serves_its_device_model(canopy, fake):
    fake.play("jetson")
    parts, _ = hardware(canopy)
    assert parts["gpu0"]["path"][-1].startswith("numa") and "gpu0-memory" not in parts
    canopy.up({"nodes": [BOX | {"hardware": "jetson-orin-nano"}]})
    assert worker_of(canopy, trial())[0] == "gpu"
    report = canopy.submit(trial(needs={"pu": "gpu", "gpu_memory": "9GiB"}), "box")
    assert report["outcome"] == "refused" and "GPU memory" in report["reason"]


@pytest.mark.parametrize("nvml", ["nvml-broken", "nvml-unsupported", "nvml-hang"])
def test_gpus_serve_without_nvml(canopy, fake, monkeypatch, nvml):
    fake.play(nvml)
    monkeypatch.setenv("CANOPY_GPU_TIMEOUT", "2s")
    facts = hardware(canopy)[0]["gpu0"]["cuda"]
    assert (facts["power_limit_w"], facts["nvlinks"]) == (0, []) and facts["room_bytes"] > 15 << 30


@pytest.mark.parametrize(
    ("words", "part", "reason"),
    [
        ("prohibited", "gpu0", "compute mode is 'prohibited'"),
        ("full", "gpu0", "only 100MB of its memory is free"),
        ("old", "gpu0", "driver supports CUDA 10.2"),
        ("kepler", "gpu0", "compute capability is 3.0"),
        ("mismatch", "cuda", "unsupported display driver"),
        ("crash", "cuda", "crashed"),
        ("hang", "cuda", "did not answer within 300ms"),
    ],
)
def test_an_unusable_gpu_is_listed_with_the_reason(canopy, fake, monkeypatch, words, part, reason):
    fake.play(words)
    if words == "hang":
        monkeypatch.setenv("CANOPY_GPU_TIMEOUT", "300ms")
    listed = hardware(canopy)[0][part]
    assert listed["role"] == "abstract" and reason in listed["note"]
    done = canopy.run("up", canopy.write({"nodes": [BOX]}, "site.yaml"))
    assert done.returncode == 2 and "site.yaml:1:" in done.stderr and reason in done.stderr


def test_a_node_starts_beside_a_driver_that_crashes_and_never_loads_it(canopy, fake):
    fake.play("crash")
    canopy.up({"nodes": [{"name": "box", "plugins": BOX["plugins"]}]})
    assert worker_of(canopy, trial(needs={}))[0] == "cpu"
    report = canopy.submit(trial(), "box")
    assert report["outcome"] == "refused" and "has no gpu" in report["reason"]


def test_a_node_uses_only_the_gpus_that_it_lists(canopy, fake):
    assert "gpu0" not in hardware(canopy, canopy.write({"nodes": [BOX | {"gpus": []}]}), "--live")[0]
    assert fake.calls() == []
    done = canopy.run("up", canopy.write({"nodes": [BOX | {"gpus": [2]}]}))
    assert done.returncode == 2 and "GPU 2 cannot be used: CUDA finds 2 here" in done.stderr

    canopy.up({"nodes": [BOX | {"gpus": [1]}]})
    assert canopy.submit(trial(), "box")["tasks"][0]["pu"] == "gpu1"
    assert f"init {FIRST_UUID.replace('a0', 'a1')} -" in fake.calls()
    assert "launch canopy_compute -5 0" in fake.calls()
    assert canopy.submit(trial(deadline=None), "box")["outcome"] == "ok"
    assert "launch canopy_compute 0 0" in fake.calls()
    with open(f"/proc/{canopy.status('box')['box']['pid']}/maps") as maps:
        assert "libcuda" not in maps.read()


def test_all_slots_share_one_worker_and_a_task_lasts_until_its_kernels_end(canopy, gpu):
    canopy.up({"nodes": [BOX]})
    graph = trial()
    graph["tasks"] = [graph["tasks"][0] | {"id": f"t{number}"} for number in range(12)]
    graph["outputs"] = [task["id"] for task in graph["tasks"]]
    first = worker_of(canopy, trial())
    assert canopy.submit(graph, "box", "--out", "many")["outcome"] == "ok"
    assert {path.read_text() for path in (canopy.folder / "many").iterdir()} == {f"gpu {first[1]}"}
    assert worker_of(canopy, trial(needs={"pu": "cpu"})) != first
    # No GPU does the 65 billion operations for each SM in 20 ms.
    assert canopy.submit(trial(params={"rounds": 2_000_000}), "box")["latency_s"] > 0.02


def test_after_out_of_memory_or_a_fault_one_task_fails_and_the_next_succeeds(canopy, gpu):
    canopy.up({"nodes": [BOX]})
    first = worker_of(canopy, trial())
    report = canopy.submit(trial("exhaust"), "box")
    assert report["outcome"] == "failed" and "out of memory" in report["reason"]
    assert worker_of(canopy, trial()) == first

    report = canopy.submit(trial("fault"), "box")
    assert (report["outcome"], report["tasks"][0]["attempts"]) == ("failed", 1)
    assert "the GPU faulted: an illegal memory access" in report["reason"]
    second = worker_of(canopy, trial())
    assert second != first
    os.kill(second[1], signal.SIGKILL)
    assert worker_of(canopy, trial()) != second


def test_a_fault_only_restarts_the_tasks_beside_it(canopy, gpu):
    canopy.up({"nodes": [BOX]})
    worker_of(canopy, trial())
    beside = canopy.submit_later(trial("rest", deadline=None), "box")
    canopy.eventually(lambda: "resting" in canopy.processes[0].log.read_text())
    assert canopy.submit(trial("fault"), "box")["outcome"] == "failed"
    report = beside()
    assert (report["outcome"], report["tasks"][0]["attempts"]) == ("ok", 2)


def test_a_task_that_ignores_its_timeout_leaves_the_other_slots_their_worker(canopy, fake):
    canopy.up({"nodes": [BOX]})
    first = worker_of(canopy, trial())
    graph = trial("hang", timeout="100ms") | {"retries": {"timeout": 0}}
    assert "timed out" in canopy.submit(graph, "box")["reason"]
    canopy.eventually(lambda: all(pu["tasks"] == 0 for pu in canopy.status("box")["box"]["pus"]))
    assert worker_of(canopy, trial()) == first


def test_a_task_that_is_too_large_for_the_gpu_is_refused_or_takes_a_cpu(canopy, gpu):
    canopy.up({"nodes": [BOX]})
    report = canopy.submit(trial(needs={"pu": "gpu", "gpu_memory": "4000GiB"}), "box")
    assert report["outcome"] == "refused" and "GPU memory" in report["reason"]
    assert worker_of(canopy, trial(needs={"gpu_memory": "4000GiB"}))[0] == "cpu"
    assert worker_of(canopy, trial(needs={}, params={"rounds": 7}))[0] == "gpu"


def test_calibrate_measures_copies_and_tenancy(canopy, gpu):
    canopy.up({"nodes": [BOX | {"hardware": {"components": [{"name": "gpu0", "kind": "gpu", "slots": 3}]}}]})
    (result,) = canopy.lines("calibrate", "--node", "box", "--force")
    peaks, tenancy = (finding["readings"] for finding in result["findings"])
    assert min(peaks.values()) > 1e8 and len(peaks) == 4
    # On a loaded machine the slowdown may be lost in the noise.
    assert set(tenancy) in ({"fit_error"}, {"speed_of_2", "speed_of_3", "fit_error"})
    if gpu:
        assert peaks["to_device_bytes_per_s"] < 10e9 and peaks["from_device_bytes_per_s"] < 5e9
    assert canopy.run("profiles", "export", "--node", "box", "box.json").returncode == 0
    exported = (canopy.folder / "box.json").read_text()
    assert '"copy"' in exported and '"tenancy"' in exported


def test_the_example_has_a_cuda_variant(canopy, gpu):
    plugin = BUILD / "lib/libcanopy_histogram.so"
    if not plugin.exists():
        pytest.skip("needs a build with nvcc 12 or later")
    canopy.up({"nodes": [BOX | {"plugins": [str(plugin)]}]})
    canopy.write("abracadabra" * 1000, "text")
    # CUDA's runtime needs far more of a driver than the fake has.
    for pu_class in ["cpu"] if gpu else ["cpu", "gpu"]:
        graph = trial(kind="histogram", after="text", needs={"pu": pu_class}) | {"inputs": ["text"]}
        assert canopy.submit(graph, "box", "--input", "text=text", "--out", "out")["outcome"] == "ok"
        assert (canopy.folder / "out/t").read_text() == "97 5000\n98 2000\n99 1000\n100 1000\n114 2000\n"


def card_for(canopy, shared_data, head):
    file = {"fastestdet": "fastestdet_352.onnx", "yolox": "yolox_nano_416.onnx"}[head]
    return {
        "file": str(shared_data / "vision/models" / file),
        "head": head,
        "size": "352x352" if head == "fastestdet" else "256x192",
    }


@pytest.mark.parametrize("head", ["fastestdet", "yolox"])
def test_detection_gives_the_cpus_boxes(canopy, models, shared_data, head):
    card = card_for(canopy, shared_data, head) | {"min_score": 0.2}
    image = min((shared_data / "vision/pets2009/s2l1/images").iterdir())
    (expected,) = canopy.lines("model", "detect", canopy.write(card), image)
    canopy.up({"nodes": [BOX]})
    task = {"id": "t", "kind": "detect", "after": "image", "params": {"model": card}}
    graph = {"deadline": "120s", "inputs": ["image"], "outputs": ["t"], "tasks": [task]}
    report = canopy.submit(graph, "box", "--input", f"image={image}", "--out", "out")
    assert (report["outcome"], report["tasks"][0]["pu"]) == ("ok", "gpu0"), report
    boxes = json.loads((canopy.folder / "out/t").read_text())["boxes"]
    assert expected["boxes"][0]["score"] > 0.25
    for box in (box for box in expected["boxes"] if box["score"] > 0.25):
        like = pytest.approx([*box["xywh"], 100 * box["score"]], abs=1)
        assert any([*other["xywh"], 100 * other["score"]] == like for other in boxes)
    if models:
        assert models.calls().count("recorded") == 4 and "not-recorded" not in models.calls()


def test_the_classifiers_give_the_cpus_shares(canopy, models):
    canopy.up({"nodes": [BOX]})
    tasks = [{"id": "window", "kind": "force_window", "params": {"anomalies": 1}}]
    for kind in ("svm", "knn", "mlp"):
        tasks += [
            {"id": kind + pu, "kind": "force_" + kind, "after": "window", "needs": {"pu": pu}}
            for pu in ("cpu", "gpu")
        ]
    graph = {"deadline": "120s", "tasks": tasks, "outputs": [task["id"] for task in tasks[1:]]}
    assert canopy.submit(graph, "box", "--out", "out")["outcome"] == "ok"
    for kind in ("svm", "knn", "mlp"):
        cpu, gpu = (
            list(memoryview(next((canopy.folder / "out").glob(kind + pu + "*")).read_bytes()[-12:]).cast("f"))
            for pu in ("cpu", "gpu")
        )
        assert gpu == pytest.approx(cpu, abs=0.01) and sum(cpu) == pytest.approx(1)


def test_retrainings_go_to_the_gpu_and_share_it(canopy, models, shared_data):
    card = card_for(canopy, shared_data, "yolox")
    source = {"source": str(shared_data / "vision/pets2009/s2l1/images"), "frames": 3}
    params = {
        "student": card | {"size": "128x96"},
        "teacher": card,
        "epochs": 1,
        "held_out": 0,
        "min_score": 0.1,
    }
    tasks = [{"id": "sample", "kind": "sample_frames", "params": source}]
    tasks += [{"id": name, "kind": "retrain", "after": "sample", "params": params} for name in "ab"]
    canopy.up({"nodes": [BOX | {"retrainings": {"policy": "knapsack"}}]})
    report = canopy.submit({"tasks": tasks}, "box")
    assert (report["outcome"], [task["pu"] for task in report["tasks"][1:]]) == ("ok", ["gpu0"] * 2), report
    if models:
        assert "gradient BFloat16" in models.calls()
        groups = {int(call.split()[-1]) for call in models.calls() if call.startswith("launch")}
        assert groups - {0}


@needs_models
def test_without_a_provider_or_a_driver_the_error_says_so(canopy, fake, shared_data):
    card = canopy.write(card_for(canopy, shared_data, "fastestdet"))
    done = canopy.run("model", "check", card, "--engine", "onnxruntime-tensorrt")
    assert done.returncode == 2 and "ONNX Runtime" in done.stderr
    fake.play("mismatch")
    done = canopy.run("model", "check", card, "--gpu")
    assert done.returncode == 2 and "unsupported display driver" in done.stderr
