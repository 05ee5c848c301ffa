"""Live sources: RTSP from a real server, and V4L2 from a mock driver."""

import contextlib
import json
import os
import socket
import socketserver
import threading

import pytest
from conftest import BUILD
from support.rtsp_cameras import rtsp_cameras
from test_model import needs_models, red_detector

pytestmark = needs_models


def stream(name, source, **more):
    graph = {"tasks": [{"id": "use", "kind": "noop", "after": "frame"}]}
    return {"name": name, "source": source, "deadline": "10s", "graph": graph} | more


def site(*streams):
    return {"nodes": [{"name": "cam", "cpus": sorted(os.sched_getaffinity(0))[:1], "streams": list(streams)}]}


class Watch:
    def __init__(self, canopy):
        self.lines = canopy.start("watch", "--node", "cam", "--json").stdout

    def until(self, name, outcome, reason="", times=1):
        """The frames of all streams, until so many of this one's have that outcome."""
        frames = []
        for _ in range(2000):
            frames.append(frame := json.loads(self.lines.readline()))
            if (frame["stream"], frame["outcome"]) == (name, outcome) and reason in (frame["reason"] or ""):
                times -= 1
            if times == 0:
                return frames
        pytest.fail(f"{name} was never {outcome} {reason}: {frames[-4:]}")


def test_a_camera_that_is_away_or_stalls_fails_only_its_own_frames_and_comes_back(canopy):
    with rtsp_cameras(canopy.folder) as cameras:
        cameras.switch_on("steady")
        up = canopy.up(
            site(stream("steady", cameras.url("steady")), stream("shaky", cameras.url("shaky"), rate=5))
        )
        assert "/shaky: cannot read" in up.log.read_text()
        watch = Watch(canopy)
        watch.until("shaky", "failed", "404")
        cameras.switch_on("shaky")
        watch.until("shaky", "ok", times=3)

        cameras.stall("shaky")
        watch.until("shaky", "failed", "no new frame", times=2)
        meanwhile = watch.until("steady", "ok", times=10)
        assert {frame["outcome"] for frame in meanwhile if frame["stream"] == "shaky"} == {"failed"}

        cameras.switch_off("shaky")
        watch.until("shaky", "failed", "connecting again")
        cameras.switch_on("shaky")
        watch.until("shaky", "ok", times=3)


def test_a_camera_that_is_away_needs_a_rate(canopy):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        source = f"rtsp://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/door"
        done = canopy.run("up", canopy.write(site(stream("door", source))))
    assert done.returncode == 2
    assert "Connection refused" in done.stderr
    assert "'rate'" in done.stderr
    assert "hunter2" not in done.stderr


def test_a_camera_that_hangs_up_does_not_stop_its_node(canopy):
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as booting:
        threading.Thread(target=booting.serve_forever, args=(0.01,), daemon=True).start()
        canopy.up(site(stream("door", f"rtsp://127.0.0.1:{booting.server_address[1]}/door", rate=20)))
        Watch(canopy).until("door", "failed", "connecting again")
        booting.shutdown()


def test_silent_cameras_are_tried_side_by_side_and_once(canopy):
    """No camera hangs up until all have been called, and the first caller would give up after 10 s."""
    names = ["door", "desk", "yard"]
    (canopy.folder / "red.onnx").write_bytes(red_detector())
    card = {"file": str(canopy.folder / "red.onnx"), "head": "fastestdet", "labels": ["red"]}
    all_called = threading.Barrier(len(names), timeout=60)

    class Silent(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(threading.BrokenBarrierError):
                all_called.wait()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Silent) as cameras:
        threading.Thread(target=cameras.serve_forever, args=(0.01,), daemon=True).start()
        url = f"rtsp://127.0.0.1:{cameras.server_address[1]}"
        models = {"student": card, "teacher": card}
        streams = [{"name": name, "source": f"{url}/{name}", "rate": 1} | models for name in names]
        log = canopy.up(site(*streams)).log.read_text()
        all_called.abort()
        cameras.shutdown()
    assert log.count("its stream will keep trying") == len(names)
    assert "nothing came" not in log


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def test_a_device_that_is_no_camera_is_refused(canopy, terminal):
    done = canopy.run("up", canopy.write(site(stream("usb", terminal))))
    assert done.returncode == 2
    assert f"{terminal}: not a V4L2 camera" in done.stderr


@pytest.mark.skipif("CANOPY_SANITIZER" in os.environ, reason="a sanitizer must be the first library loaded")
def test_a_v4l2_camera_is_read_and_opened_again_once_it_is_plugged_back(canopy, terminal, monkeypatch):
    unplugged = canopy.folder / "unplugged"
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "tests/tasks/vision/libmock_camera.so"))
    monkeypatch.setenv("MOCK_CAMERA_UNPLUGGED", str(unplugged))
    done = canopy.run("model", "frames", terminal, "--out", "stills", "--count", 3)
    assert done.returncode == 0, done.stderr
    assert len({still.read_bytes() for still in (canopy.folder / "stills").iterdir()}) == 3

    canopy.up(site(stream("usb", terminal)))
    watch = Watch(canopy)
    watch.until("usb", "ok", times=5)
    unplugged.touch()
    watch.until("usb", "failed", "No such device")
    unplugged.unlink()
    watch.until("usb", "ok", times=5)
