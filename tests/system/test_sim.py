"""`canopy sim`, as a user runs it."""

import csv
import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).resolve().parents[2] / "docs/simulation.md").read_text()
FRAME = ("sim", "site.yaml", "frame.yaml", "--node", "cam-0")


@pytest.fixture(autouse=True)
def manual_files(canopy):
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        canopy.write(text, name)


def cpus(count):
    return {"components": [{"name": f"cpu{i}", "kind": "cpu"} for i in range(count)]}


def test_the_examples_are_those_in_the_manual(canopy):
    examples = re.findall(r"```text\n\$ canopy (.*?)\n(.*?)```", MANUAL, re.DOTALL)
    assert len(examples) == 2
    for command, output in examples:
        assert canopy.run(*command.split()).stdout == output


def test_a_line_is_that_of_submit_with_messages(canopy):
    assert canopy.run(*FRAME).returncode == 0
    assert canopy.lines(*FRAME, "--count", 2, "--rate", 20)[0] == {
        "run": 2,
        "outcome": "ok",
        "reason": "",
        "latency_s": 0.014,
        "predicted_s": pytest.approx(0.014, abs=0.001),
        "tasks": [{"id": "detect", "node": "server", "pu": "gpu0", "attempts": 1}],
        "messages": 4,
    }


def test_overload_is_refused_with_status_1(canopy):
    overload = (*FRAME, "--count", 200, "--rate", 1000)
    assert canopy.run(*overload).returncode == 1
    lines = canopy.lines(*overload)
    assert sorted(line["run"] for line in lines) == list(range(1, 201))
    assert {line["outcome"] for line in lines} == {"ok", "refused"}


def test_a_seed_repeats_its_noise_and_faults(canopy):
    lossy = canopy.write({"faults": [{"kind": "loss", "node": "cam-0", "share": "20%", "for": "5s"}]})
    noisy = (*FRAME, "--count", 50, "--rate", 30, "--noise", "20%", "--scenario", lossy)
    assert canopy.lines(*noisy, "--seed", 7) == canopy.lines(*noisy, "--seed", 7)
    assert canopy.lines(*noisy, "--seed", 7) != canopy.lines(*noisy, "--seed", 8)


def test_an_input_crosses_the_link_once(canopy):
    task = {"id": "t", "kind": "spin", "time": "1ms", "after": "x", "node": "server"}
    graph = canopy.write({"deadline": "1s", "inputs": ["x"], "tasks": [task]})
    given = f"x={canopy.write('a' * 1_250_000, 'x.txt')}"
    first, second = canopy.lines("sim", "site.yaml", graph, "--node", "cam-0", "--input", given, "--count", 2)
    assert first["latency_s"] == pytest.approx(0.109, abs=0.002)
    assert first["messages"] > 10
    assert (second["latency_s"], second["messages"]) == (0.005, 4)


def test_a_command_obeys_the_file_and_is_not_run(canopy):
    site = canopy.write(
        {"nodes": [{"name": "n", "hardware": cpus(1), "commands": {"mark": ["touch", "mark"]}}]}
    )

    def simulate(name):
        graph = canopy.write({"tasks": [{"id": "t", "kind": "command", "params": {"name": name}}]})
        return canopy.run("sim", site, graph, "--node", "n")

    done = simulate("mark")
    assert done.returncode == 0
    assert "without a 'time'" in done.stderr
    assert not (canopy.folder / "mark").exists()
    assert "refused" in simulate("other").stdout


def test_the_one_gpu_among_a_thousand_nodes_is_found(canopy):
    site = canopy.write(
        """nodes:
        - {name: root, hardware: none}
        - {name: site, parent: root, count: 10, hardware: none, link: &link {latency: 100us}}
        - {name: rack, parent: site, count: 10, hardware: none, link: *link}
        - {name: box, parent: rack, count: 10, hardware: {components: [{name: c, kind: cpu}]}, link: *link}
        - {name: gpu, parent: rack-9-9, hardware: {components: [{name: g, kind: gpu}]}, link: *link}"""
    )
    task = {"id": "t", "kind": "spin", "time": "1ms", "needs": {"pu": "gpu"}}
    (line,) = canopy.lines(
        "sim", site, canopy.write({"deadline": "1s", "tasks": [task]}), "--node", "box-0-0-0"
    )
    assert (line["outcome"], line["tasks"][0]["node"]) == ("ok", "gpu")


def test_a_workflow_ends_between_the_bounds_of_list_scheduling(canopy, shared_data):
    folder = shared_data / "workflows"
    site = canopy.write({"nodes": [{"name": "n", "hardware": cpus(4)}]})
    for row in csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"):
        (line,) = canopy.lines("sim", site, folder / row["file"], "--node", "n")
        share, path = float(row["sum_runtime_s"]) / 4, float(row["critical_path_s"])
        assert max(share, path) - 1e-5 <= line["latency_s"] <= share + path, row["file"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give a GRAPH"),
        ("frame.yaml", "--node is required"),
        ("frame.yaml --node cam", "no node is named 'cam'"),
        ("frame.yaml --node cam-0 --count 0", "at least 1"),
        ("frame.yaml --node cam-0 --noise 20", "--noise: expected a share"),
        ("frame.yaml --node cam-0 --count 9 --rate 0.000001", "7 days"),
        ("frame.yaml --node cam-0 --input x=site.yaml", "'x'"),
        ("site.yaml --node cam-0", "site.yaml:1:"),
        ("--scenario frame.yaml", "frame.yaml:1:"),
        ("--scenario outage.yaml --count 3", "need a GRAPH"),
    ],
)
def test_bad_input_is_status_2_with_the_cause(canopy, arguments, cause):
    done = canopy.run("sim", "site.yaml", *arguments.split(), "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
