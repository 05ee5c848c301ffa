"""Placement and admission with real processes over TCP.

Tasks leave wide margins, since the nodes may share CPUs with each other and with anything else.
"""

import os
import time

import pytest

CPUS = sorted(os.sched_getaffinity(0))
FIRST, LAST = CPUS[0], CPUS[-1]

SITE = f"""
nodes:
  - {{name: cloud, cpus: [{LAST}]}}
  - {{name: site, parent: cloud, hardware: none, link: {{latency: 30ms}}}}
  - {{name: cam, parent: site, cpus: [{FIRST}], link: {{latency: 1ms, bandwidth: 1Gbit/s}}}}
  - {{name: far, parent: site, cpus: [{LAST}], link: {{latency: 10ms, bandwidth: 1Gbit/s}}}}
  - {{name: near, parent: site, cpus: [{LAST}], link: {{latency: 2ms, bandwidth: 1Mbit/s}}}}
"""


def spin(time, deadline, **more):
    graph = {"tasks": [{"id": "work", "kind": "spin", "time": time, **more}]}
    return {**graph, "deadline": deadline} if deadline else graph


def nodes(report):
    assert report["outcome"] == "ok", report["reason"]
    return [task["node"] for task in report["tasks"]]


def wait_for_tasks(canopy, node, count):
    canopy.eventually(lambda: sum(pu["tasks"] for pu in canopy.status(node)[node]["pus"]) == count)


def occupy(canopy, node):
    """Holds the node's only PU for 30 s, without using the CPU that it shares with the others."""
    task = {
        "id": "sleeper",
        "kind": "command",
        "time": "30s",
        "params": {"argv": ["sleep", "30"]},
        "node": node,
    }
    canopy.submit_later({"deadline": "100s", "tasks": [task]}, node)
    wait_for_tasks(canopy, node, 1)


def test_a_task_stays_local_then_goes_to_the_nearest_free_node_then_is_refused(canopy):
    canopy.up(SITE)
    for node in ["cam", "near", "far", "cloud"]:
        assert nodes(canopy.submit(spin("5ms", "2s"), "cam")) == [node]
        occupy(canopy, node)

    done = canopy.run("submit", canopy.write(spin("5ms", "10s")), "--node", "cam", "--json")
    assert done.returncode == 1
    (report,) = canopy.lines("submit", canopy.write(spin("5ms", "10s")), "--node", "cam")
    assert report["outcome"] == "refused"
    assert "cam/cpu" in report["reason"] and "past the deadline of 10s" in report["reason"]
    assert report["latency_s"] < 5, "the refusal waited for the deadline"

    explanation = canopy.run("explain", report["run"], "--node", "cam").stdout
    assert all(node in explanation for node in ["cam", "near", "far", "cloud"])


def test_the_transfer_counts(canopy):
    canopy.up(SITE)
    occupy(canopy, "cam")
    graph = {**spin("5ms", "2s", after=["image"]), "inputs": ["image"]}
    for size, node in [(1_000, "near"), (1_000_000, "far")]:  # 1 MB takes 8 s to reach `near`
        image = canopy.write("x" * size)
        assert nodes(canopy.submit(graph, "cam", "--input", f"image={image}")) == [node]


def test_the_round_trip_counts(canopy):
    canopy.up(SITE)
    assert canopy.submit(spin("1ms", "50ms", node="cloud"), "cam")["outcome"] == "refused"
    report = canopy.submit(spin("1ms", "2s", node="cloud"), "cam")
    assert nodes(report) == ["cloud"]
    assert report["latency_s"] > 0.062 and report["predicted_s"] > 0.062


def test_a_graph_is_split_between_nodes(canopy):
    canopy.up(SITE)
    tasks = [
        {"id": "read", "kind": "spin", "time": "1ms", "output": "300kB", "node": "cam"},
        {"id": "count", "kind": "spin", "time": "1ms", "output": "70kB", "after": ["read"], "node": "far"},
    ]
    report = canopy.submit({"deadline": "2s", "tasks": tasks, "outputs": ["count"]}, "cloud", "--out", "out")
    assert nodes(report) == ["cam", "far"]
    assert (canopy.folder / "out/count").stat().st_size == 70_000


def test_a_task_is_kept_off_a_pu_where_it_would_make_another_late(canopy):
    canopy.up(f"nodes: [{{name: server, cpus: [{LAST}]}}, {{name: cam, parent: server, cpus: [{FIRST}]}}]")

    def sleep(name, seconds):
        return {
            "id": name,
            "kind": "command",
            "time": f"{seconds}s",
            "params": {"argv": ["sleep", str(seconds)]},
        }

    first, second = sleep("first", 4), {**sleep("second", 20), "after": ["first"]}
    canopy.submit_later({"deadline": "40s", "tasks": [first, second]}, "cam")
    wait_for_tasks(canopy, "cam", 2)
    # On `cam` it would itself be on time, ahead of `second`.
    assert canopy.submit(spin("12s", "19s", node="cam"), "cam")["reason"].endswith(
        "admitted task 'second' late"
    )
    canopy.submit_later(spin("12s", "19s"), "cam")
    wait_for_tasks(canopy, "server", 1)


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_a_task_is_kept_off_a_pu_that_shares_memory_with_an_admitted_one(canopy):
    canopy.up("""
nodes:
  - name: server
  - name: box
    parent: server
    hardware:
      components:
        - {name: cpu0, kind: cpu}
        - {name: cpu1, kind: cpu}
        - {name: dram, kind: memory, bandwidth: 10GB/s}
      links: [[cpu0, dram], [cpu1, dram]]
""")
    hungry = {"uses": {"memory": "9GB/s"}}
    canopy.submit_later(spin("20s", "23s", **hungry), "box")
    wait_for_tasks(canopy, "box", 1)
    assert nodes(canopy.submit(spin("10ms", "15s"), "box")) == ["box"]
    refused = canopy.submit(spin("8s", "17s", node="box", **hungry), "box")
    assert "would make the admitted task 'work' late" in refused["reason"]
    canopy.submit_later(spin("8s", "17s", **hungry), "box")
    wait_for_tasks(canopy, "server", 1)


@pytest.mark.parametrize("deadline", ["10s", None])
def test_what_nothing_can_run_is_refused_at_once_with_the_cause(canopy, deadline):
    canopy.up(SITE)
    report = canopy.submit(spin("1ms", deadline, needs={"pu": "gpu"}), "cam")
    assert report["outcome"] == "refused" and "has no gpu" in report["reason"]
    assert report["latency_s"] < 5


def test_background_work_yields_to_a_deadline(canopy):
    canopy.up(f"nodes: [{{name: cam, cpus: [{FIRST}]}}]")
    canopy.submit_later(spin("60s", None), "cam")
    wait_for_tasks(canopy, "cam", 1)
    assert nodes(canopy.submit(spin("5ms", "2s"), "cam")) == ["cam"]


def test_overload_is_refused_and_every_run_has_an_outcome(canopy):
    canopy.up(f"nodes: [{{name: cam, cpus: [{FIRST}]}}]")
    started = time.monotonic()
    reports = canopy.lines(
        "submit", canopy.write(spin("10ms", "200ms")), "--node", "cam", "--count", 500, "--rate", 1000
    )
    assert len({report["run"] for report in reports}) == 500
    admitted = [report for report in reports if report["outcome"] != "refused"]
    assert 0 < len(admitted) * 0.010 <= time.monotonic() - started + 0.2
    assert len(admitted) < 250


def test_independent_tasks_are_placed_side_by_side(canopy):
    canopy.up(SITE)
    # One after another, the 100 round trips to `cloud` would take 6 s.
    tasks = [{"id": f"t{i}", "kind": "noop", "node": ["cam", "cloud"][i % 2]} for i in range(200)]
    assert nodes(canopy.submit({"deadline": "5s", "tasks": tasks}, "cam")) == ["cam", "cloud"] * 100


def test_a_pin_that_matches_no_node_is_named(canopy):
    canopy.up("nodes: [{name: root, hardware: none}, {name: cam, parent: root}]")
    assert "no node named 'fra'" in canopy.submit(spin("1ms", "10s", node="fra"), "cam")["reason"]
