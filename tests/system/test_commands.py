"""What up, invite, submit, status, watch and explain promise in the manual."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest

PAIR = {"nodes": [{"name": "server"}, {"name": "cam", "parent": "server"}]}
ALONE = {"nodes": [{"name": "box"}]}
NOOP = {"tasks": [{"id": "a", "kind": "noop"}]}
SLEEP = {"tasks": [{"id": "a", "kind": "command", "params": {"argv": ["sleep", "100"]}}]}
COPY = {
    "inputs": ["text"],
    "outputs": ["copy"],
    "tasks": [{"id": "copy", "kind": "command", "after": ["text"], "params": {"argv": ["cat"]}}],
}


def has_ended(pid):
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def is_busy(canopy, node):
    return any(pu["tasks"] for pu in canopy.status(node)[node]["pus"])


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_nodes_end_with_up(canopy, number, status):
    up = canopy.up(PAIR)
    pids = [node["pid"] for node in canopy.status("server").values()]
    assert [os.getpgid(pid) for pid in pids] == pids
    up.send_signal(number)
    assert up.wait(timeout=30) == status
    canopy.eventually(lambda: all(map(has_ended, pids)))
    assert "cam share CPU" in up.log.read_text()
    assert "no node of that name is running" in canopy.run("status", "--node", "server").stderr


def test_a_node_that_cannot_start_stops_the_others(canopy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = {"name": "busy", "listen": f"tcp://127.0.0.1:{taken.getsockname()[1]}"}
        done = canopy.run("up", canopy.write({"nodes": [{"name": "box"}, busy]}))
    assert (done.returncode, done.stdout) == (2, "")
    assert "already in use" in done.stderr
    assert "node 'busy' exited with status 2" in done.stderr
    assert canopy.run("status", "--node", "box").returncode == 2


def test_a_killed_parent_is_restarted_by_hand_and_a_second_up_disturbs_nothing(canopy):
    topology = canopy.write(PAIR)
    up = canopy.up(topology)
    second = canopy.run("up", topology)
    assert second.returncode == 2
    assert "already running" in second.stderr

    os.kill(canopy.status("server")["server"]["pid"], signal.SIGKILL)
    canopy.eventually(lambda: "node 'server' was killed by SIGKILL" in up.log.read_text())
    canopy.start("node", topology, "--name", "server")
    canopy.eventually(lambda: "\n  cam   up" in canopy.run("status", "--node", "server").stdout)


def test_outputs_go_to_a_folder_a_run(canopy):
    canopy.up(ALONE)
    given = ["--node", "box", "--input", f"text={canopy.write('hello')}"]
    assert canopy.run("submit", canopy.write(COPY), *given, "--out", "one").returncode == 0
    assert (canopy.folder / "one/copy").read_text() == "hello"
    reports = canopy.lines(
        "submit", canopy.write(COPY), *given, "--out", "many", "--count", 3, "--rate", "50Hz"
    )
    files = {path for path in (canopy.folder / "many").rglob("*") if path.is_file()}
    assert files == {canopy.folder / f"many/{report['run']}/copy" for report in reports}
    assert len(files) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--count", 0], "--count must be at least 1"),
        (["--rate", "fast"], "--rate"),
        (["--input", "text"], "NAME=FILE"),
        (["--input", "text=absent"], "absent: cannot read"),
        ([], "input 'text' was not given"),
        (["--input", "txet=/dev/null"], "did you mean 'text'"),
        (["--input", "text=/dev/null", "--out", "/dev/null/out"], "cannot write outputs there"),
    ],
)
def test_bad_arguments_submit_nothing(canopy, arguments, cause):
    canopy.up(ALONE)
    done = canopy.run("submit", canopy.write(COPY), "--node", "box", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert canopy.run("explain", "--node", "box").returncode == 2


def test_a_rate_spreads_the_runs_and_a_summary_follows(canopy):
    canopy.up(ALONE)
    start = time.monotonic()
    done = canopy.run("submit", canopy.write(NOOP), "--node", "box", "--count", 5, "--rate", 20)
    assert time.monotonic() - start >= 0.2
    assert done.returncode == 0
    assert done.stdout.splitlines()[5].startswith("5 runs: 5 ok; latency median")
    (explanation,) = canopy.lines("explain", 2, "--node", "box")
    assert (explanation["run"], explanation["outcome"]) == (2, "ok")
    assert canopy.run("explain", "--node", "box").stdout.startswith("run 5: ok\n  task a\n    box/cpu")


@pytest.mark.parametrize("rate", [[], ["--rate", 100]])
def test_sigint_prints_an_outcome_for_each_run_under_way(canopy, rate):
    canopy.up(ALONE)
    submit = canopy.start("submit", canopy.write(SLEEP), "--node", "box", "--json", "--count", 10**6, *rate)
    canopy.eventually(lambda: is_busy(canopy, "box"))
    submit.send_signal(signal.SIGINT)
    reports = [json.loads(line) for line in submit.communicate(timeout=60)[0].splitlines()]
    assert submit.returncode == 1
    assert {report["outcome"] for report in reports} == {"cancelled"}
    assert len(reports) == canopy.lines("explain", "--node", "box")[0]["run"]


def test_a_run_fails_with_its_node(canopy):
    canopy.up(ALONE)
    wait = canopy.submit_later(SLEEP, "box")
    canopy.eventually(lambda: is_busy(canopy, "box"))
    os.kill(canopy.status("box")["box"]["pid"], signal.SIGKILL)
    report = wait()
    assert (report["run"], report["outcome"]) == (None, "failed")
    assert "lost the connection to 'box'" in report["reason"]


def test_a_client_elsewhere_needs_its_token_once(canopy):
    topology = canopy.write(PAIR)
    canopy.up(topology)
    laptop = canopy.folder / "laptop"
    assert canopy.run("status", "--node", "server", home=laptop).returncode == 2
    token = canopy.run("invite", topology, "--client").stdout.strip()
    assert canopy.run("status", "--node", "server", "--token", token, home=laptop).returncode == 0
    (report,) = canopy.lines("submit", canopy.write(NOOP), "--node", "server", home=laptop)
    assert report["outcome"] == "ok"


def test_watch_picks_one_stream_and_embeds_its_json(canopy):
    def stream(name):
        task = {"id": "say", "kind": "command", "params": {"argv": ["echo", json.dumps({"from": name})]}}
        return {"name": name, "rate": 5, "deadline": "20s", "graph": {"tasks": [task], "outputs": ["say"]}}

    canopy.up({"nodes": [{"name": "box", "streams": [stream("left"), stream("right")]}]})
    frames = canopy.lines("watch", "--node", "box", "--stream", "box/right", "--count", 3)
    assert [(frame["stream"], frame["outputs"]) for frame in frames] == [
        ("right", {"say": {"from": "right"}})
    ] * 3
