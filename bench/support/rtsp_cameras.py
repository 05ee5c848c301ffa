"""A real RTSP server on loopback, with FFmpeg processes that publish generated video to it as cameras do."""

import json
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from live import ROOT

DEV = ROOT / "dev"
FFMPEG = ["ffmpeg", "-nostdin", "-loglevel", "error"]
LIFETIME = 600  # seconds, after which a camera stops by itself


class Cameras:
    def __init__(self, folder: Path, stack: ExitStack, size: str, rate: int) -> None:
        self.stack = stack
        self.publishers: dict[str, subprocess.Popen[bytes]] = {}
        self.clip = folder / "generated.mp4"
        pattern = ["-f", "lavfi", "-i", f"testsrc2=size={size}:rate={rate}:duration=4"]
        subprocess.run([*FFMPEG, *pattern, "-c:v", "libopenh264", "-g", str(rate), self.clip], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.log = folder / "mediamtx.log"
        settings = folder / "mediamtx.yml"
        others = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        own = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "readTimeout": "60s"}
        settings.write_text(json.dumps(others | own | {"paths": {"all_others": {}}}))
        subprocess.run([DEV, "reference", "mediamtx", "--version"], check=True, stdout=subprocess.DEVNULL)
        self.start([str(DEV), "reference", "mediamtx", str(settings)])
        self.await_log("listener opened", 1)

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        with self.log.open("a") as log:
            process = self.stack.enter_context(subprocess.Popen(command, stdout=log))
        self.stack.callback(process.kill)
        return process

    def await_log(self, text: str, times: int) -> None:
        limit = time.monotonic() + 60
        while self.log.read_text().count(text) < times:
            if time.monotonic() > limit:
                raise TimeoutError(self.log.read_text())
            time.sleep(0.05)

    def url(self, name: str) -> str:
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def switch_on(self, *names: str) -> None:
        before = self.log.read_text().count("is publishing to")
        play = [*FFMPEG, "-re", "-stream_loop", "-1", "-i", str(self.clip), "-t", str(LIFETIME), "-c", "copy"]
        for name in names:
            self.publishers[name] = self.start(
                [*play, "-f", "rtsp", "-rtsp_transport", "tcp", self.url(name)]
            )
        self.await_log("is publishing to", before + len(names))

    def stall(self, name: str) -> None:
        """Its connections stay open, and nothing comes."""
        self.publishers[name].send_signal(signal.SIGSTOP)

    def switch_off(self, name: str) -> None:
        self.publishers[name].kill()
        self.publishers.pop(name).wait()


@contextmanager
def rtsp_cameras(folder: Path, size: str = "320x180", rate: int = 10) -> Iterator[Cameras]:
    with ExitStack() as stack:
        yield Cameras(folder, stack, size, rate)
