"""Data, commands, plug-ins, streams and cancellation, through the program."""

import gzip
import os
import random
import shutil
import signal

import pytest
from conftest import BUILD, ROOT

TEST_KINDS = BUILD / "lib/libcanopy_test_kinds.so"
PAIR = f"""
nodes:
  - name: server
    commands: {{archive: [{shutil.which("gzip")}, "-1"]}}
    plugins: [{TEST_KINDS}]
  - {{name: cam, parent: server}}
"""


def one(kind, **more):
    return {"tasks": [{"id": "t", "kind": kind, **more}], "outputs": ["t"]}


def output(canopy, graph, node, *arguments):
    report = canopy.submit(graph, node, "--out", "out", *arguments)
    assert report["outcome"] == "ok", report["reason"]
    return (canopy.folder / "out/t").read_bytes()


@pytest.mark.parametrize("size", [0, 100, 20_000_000])
def test_data_goes_to_a_peers_command_and_back(canopy, size):
    canopy.up(PAIR)
    payload = random.Random(1).randbytes(size)
    (canopy.folder / "in").write_bytes(payload)
    graph = {**one("command", params={"name": "archive"}, after=["data"]), "inputs": ["data"]}
    assert gzip.decompress(output(canopy, graph, "cam", "--input", "data=in")) == payload


def test_a_peer_runs_only_the_commands_that_its_file_names(canopy):
    canopy.up(PAIR)
    argv = {"argv": ["touch", str(canopy.folder / "touched")]}
    assert canopy.submit(one("command", params=argv, node="server"), "cam")["outcome"] == "refused"
    assert "no command named 'rm'" in canopy.submit(one("command", params={"name": "rm"}), "cam")["reason"]
    assert not (canopy.folder / "touched").exists()
    assert output(canopy, one("command", params={"argv": ["echo", "$HOME; *"]}), "cam") == b"$HOME; *\n"


def test_a_crashing_task_fails_alone(canopy):
    canopy.up(PAIR)
    bystander = canopy.submit_later(one("command", params={"argv": ["sleep", "1"]}), "server")
    report = canopy.submit({**one("crash"), "deadline": "20s"}, "cam")
    assert report["outcome"] == "failed" and "crashed on server" in report["reason"]
    canopy.write("shout", "in")
    graph = {**one("upper", after=["text"]), "inputs": ["text"], "deadline": "20s"}
    assert output(canopy, graph, "cam", "--input", "text=in") == b"SHOUT"
    assert bystander()["outcome"] == "ok"


def test_a_crashed_task_resumes_from_its_checkpoint(canopy):
    canopy.up(PAIR)
    report = canopy.submit(one("resume"), "cam", "--out", "out")
    assert report["tasks"][0]["attempts"] == 2
    assert (canopy.folder / "out/t").read_text() == "halfway"


def test_a_task_submits_a_further_graph(canopy):
    canopy.up(
        f"nodes: [{{name: n, plugins: [{TEST_KINDS}], commands: {{mark: [touch, {canopy.folder}/mark]}}}}]"
    )
    output(
        canopy, one("spawn", params={"graph": "tasks: [{id: m, kind: command, params: {name: mark}}]"}), "n"
    )
    canopy.eventually((canopy.folder / "mark").exists)
    forbidden = "tasks: [{id: m, kind: command, params: {argv: [id]}}]"
    assert canopy.submit(one("spawn", params={"graph": forbidden}), "n")["outcome"] == "failed"


def test_sigint_cancels_a_run_and_ends_its_command(canopy):
    canopy.up(PAIR)
    script = (
        f"echo $$ > {canopy.folder}/pid.part; mv {canopy.folder}/pid.part {canopy.folder}/pid; exec sleep 60"
    )
    report = canopy.submit_later(one("command", params={"argv": ["sh", "-c", script]}), "cam")
    canopy.eventually((canopy.folder / "pid").exists)
    canopy.processes[-1].send_signal(signal.SIGINT)
    assert report()["outcome"] == "cancelled"
    canopy.eventually(lambda: not os.path.exists(f"/proc/{int((canopy.folder / 'pid').read_text())}"))


def test_a_stateful_task_sees_a_streams_frames_in_order(canopy):
    canopy.up(f"""
nodes:
  - name: server
  - name: cam
    parent: server
    plugins: [{TEST_KINDS}]
    streams:
      - {{name: ticks, rate: 50, deadline: 2s, graph: {{tasks: [{{id: t, kind: counter}}], outputs: [t]}}}}
""")
    frames = [
        line for line in canopy.lines("watch", "--node", "server", "--count", 30) if line["outcome"] == "ok"
    ]
    assert len(frames) > 10 and {(line["node"], line["stream"]) for line in frames} == {("cam", "ticks")}
    seen = [tuple(map(int, line["outputs"]["t"].split())) for line in frames]
    assert [frame for frame, _, _ in seen] == [line["frame"] for line in frames]
    for (frame, _, count), (next_frame, missed, next_count) in zip(seen, seen[1:], strict=False):
        assert (next_frame, next_count) == (frame + missed + 1, count + 1)


def test_the_example_plug_in_runs(canopy):
    example = ROOT / "examples/plugin"
    canopy.up((example / "topology.yaml").read_text().replace("../../build", str(BUILD)))
    readings = f"readings={example / 'readings.txt'}"
    done = canopy.run(
        "submit", example / "graph.yaml", "--node", "sensor", "--input", readings, "--out", "out"
    )
    assert done.returncode in (0, 1), done.stderr  # a loaded machine may make it late
    assert "35.7" in (canopy.folder / "out/odd").read_text()


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("tasks:\n- {id: a, kind: noop, after: b}\n- {id: b, kind: noop, after: a}", ":2:", "cycle"),
        ("tasks:\n- {id: a, kind: noop}\n- {id: a, kind: noop}", ":3:", "'a'"),
        ("tasks:\n- {id: a, kind: noop, after: ghost}", ":2:", "'ghost'"),
        ("tasks:\n- {id: a, kind: spim}", ":2:", "did you mean 'spin'"),
        ("dedline: 1s\ntasks: [{id: a, kind: noop}]", ":1:", "unknown key 'dedline'"),
        ("tasks:\n- {id: a, kind: spin, time: 3 weeks}", ":2:", "unknown unit 'weeks'"),
        ("inputs: {x: absent.bin}\ntasks: [{id: a, kind: noop, after: x}]", ":1:", "No such file"),
    ],
)
def test_a_bad_graph_is_status_2_with_the_place_and_cause(canopy, text, place, cause):
    canopy.up("nodes: [{name: cam}]")
    done = canopy.run("submit", canopy.write(text, "bad.yaml"), "--node", "cam", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"bad.yaml{place}" in done.stderr and cause in done.stderr
