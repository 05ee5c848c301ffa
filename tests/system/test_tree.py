"""Joining, leaving and dying, with real processes over TCP."""

import os
import signal
import socket

import pytest

NOOP_ON_SERVER = {"tasks": [{"id": "t", "kind": "noop", "node": "server"}]}


def pair(canopy):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return canopy.write(
        f"nodes: [{{name: server, listen: 'tcp://127.0.0.1:{port}'}}, {{name: cam, parent: server}}]"
    )


def start_node(canopy, topology, name, *arguments, home=None):
    process = canopy.start("node", topology, "--name", name, *arguments, home=home)
    canopy.eventually(lambda: canopy.run("status", "--node", name, home=home).returncode == 0)
    return process


def state(canopy, node, of):
    return canopy.status(node).get(of, {}).get("state")


def invite(canopy, topology):
    done = canopy.run("invite", topology, "--name", "cam")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_second_machine_joins_with_a_token_and_needs_it_only_once(canopy):
    topology, elsewhere = pair(canopy), canopy.folder / "second machine"
    start_node(canopy, topology, "server")
    cam = start_node(canopy, topology, "cam", "--token", invite(canopy, topology), home=elsewhere)
    canopy.eventually(lambda: state(canopy, "server", "cam") == "up")
    assert (
        canopy.lines("submit", canopy.write(NOOP_ON_SERVER), "--node", "cam", home=elsewhere)[0]["outcome"]
        == "ok"
    )

    cam.terminate()
    assert cam.wait(10) == 0
    canopy.eventually(lambda: state(canopy, "server", "cam") == "lost")
    start_node(canopy, topology, "cam", home=elsewhere)
    canopy.eventually(lambda: state(canopy, "server", "cam") == "up")


def test_an_unlisted_key_cannot_join(canopy):
    topology, elsewhere = pair(canopy), canopy.folder / "second machine"
    start_node(canopy, topology, "server")
    withdrawn = invite(canopy, topology)
    invite(canopy, topology)  # takes the place of the first
    cam = start_node(canopy, topology, "cam", "--token", withdrawn, home=elsewhere)
    canopy.eventually(lambda: "warning" in cam.log.read_text() and "key" in cam.log.read_text())
    assert list(canopy.status("server")) == ["server"]
    report = canopy.lines("submit", canopy.write(NOOP_ON_SERVER), "--node", "cam", home=elsewhere)[0]
    assert report["outcome"] == "refused"


def test_a_second_node_of_the_same_name_is_turned_away(canopy):
    topology = pair(canopy)
    start_node(canopy, topology, "server")
    done = canopy.run("node", topology, "--name", "server")
    assert done.returncode == 2 and "already running" in done.stderr

    token = invite(canopy, topology)
    first = start_node(canopy, topology, "cam", "--token", token, home=canopy.folder / "one")
    canopy.eventually(lambda: state(canopy, "server", "cam") == "up")
    second = start_node(canopy, topology, "cam", "--token", token, home=canopy.folder / "two")
    canopy.eventually(lambda: "another node named 'cam' is running" in second.log.read_text())
    assert canopy.status("server")["cam"]["pid"] == first.pid


def test_a_nodes_death_ends_no_other_and_its_work_is_retried(canopy):
    topology = canopy.write("""
nodes:
  - {name: root, hardware: none}
  - {name: a, parent: root, link: {latency: 1ms}}
  - {name: b, parent: root, link: {latency: 20ms}}
""")
    up = canopy.up(topology)
    report = canopy.submit_later(
        {"deadline": "60s", "tasks": [{"id": "t", "kind": "spin", "time": "2s"}]}, "root"
    )
    canopy.eventually(lambda: any(pu["tasks"] for pu in canopy.status("a")["a"]["pus"]))
    os.kill(canopy.status("a")["a"]["pid"], signal.SIGKILL)
    (task,) = report()["tasks"]
    assert (task["node"], task["attempts"]) == ("b", 2)
    assert [entry["state"] for entry in canopy.status("root").values()] == ["up", "lost", "up"]

    start_node(canopy, topology, "a")
    canopy.eventually(lambda: state(canopy, "root", "a") == "up")
    survivor = canopy.status("b")["b"]["pid"]
    up.send_signal(signal.SIGINT)
    assert up.wait(10) == 0
    assert not os.path.exists(f"/proc/{survivor}")


def test_profiles_survive_a_restart(canopy):
    topology = canopy.write("nodes: [{name: cam}]")
    graph = {
        "deadline": "10s",
        "tasks": [{"id": "t", "kind": "command", "params": {"argv": ["sleep", "0.05"]}}],
    }
    node = start_node(canopy, topology, "cam")
    assert canopy.submit(graph, "cam")["predicted_s"] is None
    node.terminate()
    node.wait(10)
    start_node(canopy, topology, "cam")
    assert canopy.submit(graph, "cam")["predicted_s"] >= 0.05


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nodes:\n- {name: a, parent: ghost}", "'ghost'"),
        ("nodes:\n- {name: a, hardware: jetson-agx-orion}", "jetson-agx-orin"),
        ("nodes:\n- {name: a, plugins: [absent.so]}", "absent.so"),
        ("nodes:\n- {name: a, cpu: [0]}", "did you mean 'cpus'"),
    ],
)
def test_a_bad_topology_is_status_2_with_the_place_and_cause(canopy, text, cause):
    topology = canopy.write(text, "bad.yaml")
    for command in [("up", topology), ("node", topology, "--name", "a")]:
        done = canopy.run(*command)
        assert done.returncode == 2 and "bad.yaml:2:" in done.stderr and cause in done.stderr


def test_a_missing_file_or_node_is_status_2(canopy):
    assert canopy.run("status", "--node", "nobody").returncode == 2
    done = canopy.run("submit", "absent.yaml", "--node", "nobody")
    assert done.returncode == 2 and "absent.yaml: cannot read: No such file" in done.stderr
