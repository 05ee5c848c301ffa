"""`canopy check`, the schemas, and files as people save them."""

import json
import re
import unicodedata

import jsonschema
import pytest
import yaml
from conftest import ROOT
from test_model import needs_models

SITE = """\
nodes:
  - name: serveur
    hardware:
      components:
        - {name: cpu0, kind: cpu}
  - name: caméra
    parent: serveur
    link: {bandwidth: 1.5GB/s, latency: 2ms}
    hardware:
      components:
        - {name: cpu0, kind: cpu}
"""
GRAPH = """\
deadline: 2s
tasks:
  - id: décoder
    kind: spin
    time: 100ms
    output: 1.5GB
    node: caméra
    pu: cpu0
  - id: détecter
    kind: spin
    time: 100ms
    after: [décoder]
    node: serveur
    pu: cpu0
"""
TIMELINE = [("décoder", "caméra", 0, 0.1), ("détecter", "serveur", 1.102, 1.202)]


def with_anchors(text):
    if text is SITE:
        hardware = "    hardware:\n      components:\n        - {name: cpu0, kind: cpu}\n"
        return "x-box: &box\n" + hardware + text.replace(hardware, "    <<: *box\n")
    text = text.replace("    kind: spin\n    time: 100ms\n", "    <<: [*work, *place]\n")
    return "x-work: &work {kind: spin, time: 100ms}\nx-place: &place {pu: cpu0, node: none}\n" + text


def spaced(space):
    return lambda text: re.sub(r"(\d)(ms|s|GB)\b", rf"\1{space}\2", text)


SAVINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "notepad": lambda text: "\ufeff# Mon fichier\r\n" + text.rstrip().replace("\n", "\r\n"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "spaces in quantities": spaced(" "),
    "no-break spaces in quantities": spaced("\u00a0"),
    "empty lines": lambda text: "\n\n" + text.replace("\n", "  \n\n   \n"),
    "document markers": lambda text: f"%YAML 1.2\n---\n{text}...\n",
    "anchors and merge keys": with_anchors,
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
}


def save(canopy, content, name):
    path = canopy.folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("saving", SAVINGS)
def test_files_as_people_save_them_give_the_same_result(canopy, saving):
    site, graph = (save(canopy, SAVINGS[saving](text), f"{len(text)}.yaml") for text in (SITE, GRAPH))
    (prediction,) = canopy.lines("predict", site, graph)
    tasks = [(t["id"], t["node"], round(t["start_s"], 6), round(t["end_s"], 6)) for t in prediction["tasks"]]
    assert tasks == TIMELINE
    assert canopy.run("check", site, graph).returncode == 0


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (GRAPH.replace("1.5GB", "1.5Mb"), 6, "bits or bytes"),
        (GRAPH.replace("1.5GB", "1.5 mb"), 6, "bits or bytes"),
        (SITE.replace("1.5GB/s", "100 Mb/s"), 8, "bits or bytes"),
        (SITE.replace("1.5GB/s", "100 MBps"), 8, "unknown unit 'MBps'"),
        (GRAPH.replace("1.5GB", "1,5 GB"), 6, "write decimals with a point"),
        (GRAPH.replace("100ms", "100"), 5, "needs a unit"),
        (GRAPH.replace("100ms", "100 Ms").replace("\n", "\r\n"), 5, "unknown unit 'Ms'"),
        (GRAPH.replace("    kind", "\tkind"), 4, "not tabs"),
        (GRAPH.replace("  ", "\t"), 3, "not tabs"),
        (GRAPH.replace("deadline: ", "deadline:\u00a0"), 2, "no-break space"),
        (f"```yaml\n{GRAPH}```\n", 1, "remove the ```"),
        (SITE.encode("cp1252"), 6, "UTF-8"),
        (GRAPH.encode("cp1252"), 3, "UTF-8"),
        (GRAPH.replace("[décoder]", unicodedata.normalize("NFD", "[décoder]")), 12, "accent"),
        (with_anchors(SITE).replace("x-box", "defaults"), 1, "start its name with 'x-'"),
        (with_anchors(SITE).replace("&box", "&boxes"), 7, "anchor"),
        ("colour: green\n", 1, "none of a topology"),
    ],
    ids=lambda value: "" if len(str(value)) > 30 else None,
)
def test_an_ambiguous_file_gets_its_place_and_its_cause(canopy, content, line, cause):
    done = canopy.run("check", save(canopy, content, "saved.yaml"))
    assert done.returncode == 2
    assert f"saved.yaml:{line}:" in done.stderr
    assert cause in done.stderr


def test_check_tells_of_every_file_and_holds_graphs_to_the_topology(canopy):
    site, graph = canopy.write(SITE, "site.yaml"), canopy.write(GRAPH, "graph.yaml")
    scenario = canopy.write({"sources": [{"node": "caméra", "graph": "graph.yaml"}]})
    no_node = canopy.write(GRAPH.replace("node: serveur", "node: server"))
    no_pu = canopy.write(GRAPH.replace("cpu0", "gpu0"))
    card = canopy.write({"file": "absent.onnx", "head": "yolox"})
    done = canopy.run("check", no_node, no_pu, graph, scenario, card, "absent.yaml", site, "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 2
    assert [(line["kind"], line["ok"]) for line in lines] == [
        ("topology", True),
        ("graph", False),
        ("graph", False),
        ("graph", True),
        ("scenario", True),
        ("card", False),
        (None, False),
    ]
    assert f"{no_node}:9:" in lines[1]["error"]
    assert "did you mean 'serveur'" in lines[1]["error"]
    assert "caméra has no PU named 'gpu0'" in lines[2]["error"]
    assert "absent.onnx" in lines[5]["error"]
    assert canopy.run("check", no_node).stdout == f"{no_node}: ok, a graph of 2 tasks, due in 2s\n"
    assert "topology" in canopy.run("check", scenario).stderr


def test_check_knows_a_scenario_of_events_alone(canopy):
    scenario = canopy.write({"events": [{"kind": "leave", "node": "caméra"}]})
    assert "ok, a scenario" in canopy.run("check", canopy.write(SITE, "site.yaml"), scenario).stdout


@needs_models
def test_check_runs_the_model_of_a_card(canopy, shared_data):
    model = str(shared_data / "vision/models/fastestdet_352.onnx")
    assert "was run once" in canopy.run("check", canopy.write({"file": model, "head": "fastestdet"})).stdout
    assert canopy.run("check", canopy.write({"file": model, "head": "yolox"})).returncode == 2


@pytest.fixture
def schemas(canopy):
    printed = {kind: json.loads(canopy.run("schema", kind).stdout) for kind in ("topology", "graph")}
    for schema in printed.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    return printed


def closed_objects(schema):
    if isinstance(schema, dict) and schema.get("additionalProperties") is False:
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from closed_objects(part)


def test_the_schemas_have_the_keys_that_the_readers_allow(schemas):
    of_tasks = ("graph_file", "stream", "evolution/kinds/kinds", "evolution/drift/options")
    readers = [*ROOT.glob("hwgraph/*.cpp"), *(ROOT / f"tasks/{name}.cpp" for name in of_tasks)]
    lists = (
        found for file in readers for found in re.findall(r"allow_keys\(\s*{(.*?)}", file.read_text(), re.S)
    )
    allowed = {tuple(sorted(re.findall(r'"(\w+)"', found))) for found in lists}
    assert {tuple(sorted(one["properties"])) for one in closed_objects(schemas["topology"])} == allowed
    assert schemas["graph"]["$defs"].items() <= schemas["topology"]["$defs"].items()


def example_documents():
    for folder in ("examples", "topologies/sites", "topologies/devices"):
        for file in (ROOT / folder).rglob("*.yaml"):
            yield file, file.read_text()
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S):
            yield page, block


def test_every_example_follows_its_schema(schemas):
    checked = 0
    for place, text in example_documents():
        document = yaml.safe_load(text)
        if "components" in document:
            document = {"nodes": [{"name": "device", "hardware": document}]}
        kind = "topology" if "nodes" in document else "graph" if "tasks" in document else None
        if kind:
            error = next(jsonschema.Draft202012Validator(schemas[kind]).iter_errors(document), None)
            assert error is None, f"{place}: {jsonschema.exceptions.best_match([error])}"
            checked += 1
    assert checked > 20


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("output", ["1.5 GB", "2MiB", "1e3B", ".5kB", 0, "1Mb", "5", "1,5GB", "-1B"]),
        ("time", ["100 ms", "2µs", "1min", "1 sec", 100, {"cpu": "1ms"}, {"cpu": "fast"}]),
        (
            "uses",
            [{"memory": rate} for rate in ("1Gbit/s", "1 GiB/s", "9Mbps", "1Mb/s", "1GB")] + [{"ram": 1}],
        ),
    ],
)
def test_the_schema_and_the_reader_agree_on_quantities(canopy, schemas, key, values):
    graphs = [{"tasks": [{"id": "a", "kind": "spin", "time": "1ms", key: value}]} for value in values]
    done = canopy.run("check", *map(canopy.write, graphs), "--json")
    read = [json.loads(line)["ok"] for line in done.stdout.splitlines()]
    assert read == [jsonschema.Draft202012Validator(schemas["graph"]).is_valid(graph) for graph in graphs]
    assert set(read) == {True, False}
