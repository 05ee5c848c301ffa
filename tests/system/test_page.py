"""`canopy page`: its guards, its metrics, and the page itself in headless Chromium."""

import http.client
import json
import os
import re
import select
import signal
import socket
import stat

import browser as chromium
import pytest
from test_model import needs_models

MARKUP = "<img src=x onerror=alert(1)>"
CAMERA = 'caméra "1" & <b>\\'
BOARD = {
    "components": [
        {"name": "cpu0", "kind": "cpu", "model": "</text><script>alert(2)</script>"},
        {"name": "cpu1", "kind": "cpu"},
        {"name": "<i>dram", "kind": "memory", "bandwidth": "10GB/s"},
    ],
    "links": [["cpu0", "<i>dram"], ["cpu1", "<i>dram"]],
}
ONE_NODE = {"nodes": [{"name": "top"}]}


def spin(name, time="1ms", **more):
    return {"id": name, "kind": "spin", "time": time, **more}


def graph(*tasks, deadline="20s"):
    return {"deadline": deadline, "tasks": list(tasks)}


def boxes_stream(*scores):
    """Stands in for a detector, with a line like that of `detect`."""
    line = json.dumps({"boxes": [{"label": "car", "score": score} for score in scores]})
    task = {"id": "look", "kind": "command", "params": {"argv": ["echo", line]}}
    return {"name": "door", "rate": "4Hz", "deadline": "20s", "graph": {"outputs": ["look"], "tasks": [task]}}


class Page:
    def __init__(self, canopy, node, *arguments):
        self.process = canopy.start("page", "--node", node, "--json", *arguments)
        assert select.select([self.process.stdout], [], [], 60)[0]
        told = json.loads(self.process.stdout.readline())
        self.address, self.port, self.token = told["page"], told["port"], told["token"]

    def request(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def state(self):
        return json.loads(self.request(f"/{self.token}/state").text)

    def metrics(self):
        text = self.request("/metrics", Authorization=f"Bearer {self.token}").text
        samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in samples}


@pytest.fixture
def browser(tmp_path):
    if chromium.PROGRAM is None:
        assert "CI" not in os.environ, "chromium is absent"
        pytest.skip("needs chromium")
    started = chromium.Browser(tmp_path / "chromium")
    yield started
    started.close()


def test_only_a_read_with_the_token_and_a_loopback_host_is_answered(canopy):
    canopy.up(ONE_NODE)
    page = Page(canopy, "top")
    home = f"/{page.token}/"
    wrong = page.token[:-1] + "x"
    for path in ("/", "/state", "/metrics", "/page.js", f"/{wrong}/", f"/{page.token}x/", home[:-2]):
        refusal = page.request(path)
        assert (refusal.status, "top" in refusal.text) == (401, False)
    assert page.request("/metrics", Authorization=f"Bearer {wrong}").status == 401
    for host in ("rebound.example", f"rebound.example:{page.port}", "127.0.0.1.example", "localhost:1.x", ""):
        assert page.request(home, Host=host).status == 403
    for method in ("POST", "PUT", "DELETE"):
        assert page.request(home + "state", method).status == 405
    assert page.request(home + "../../etc/passwd").status == 404
    assert page.request(home[:-1]).getheader("Location") == home
    assert page.request(home + "state?tasks=-1&runs=x&misses=99999999999999999999999").status == 200

    answer = page.request(home, Host="localhost:8080")
    assert (answer.status, "<title>Canopy" in answer.text) == (200, True)
    assert "default-src 'none'" in answer.getheader("Content-Security-Policy")
    assert "unsafe" not in answer.getheader("Content-Security-Policy")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", page.port), timeout=5)

    taken = canopy.run("page", "--node", "top", "--port", page.port)
    assert (taken.returncode, "cannot listen" in taken.stderr) == (2, True)
    assert canopy.run("page", "--node", "absent").returncode == 2
    page.process.send_signal(signal.SIGINT)
    assert page.process.wait(timeout=30) == 0


def test_metrics_count_runs_and_outlast_a_restart_of_the_node(canopy):
    site = canopy.write({"nodes": [{"name": "top"}, {"name": CAMERA, "parent": "top"}]})
    tree = canopy.up(site)
    assert canopy.submit(graph(spin("t", "30ms", node=CAMERA)), "top")["outcome"] == "ok"
    assert canopy.submit(graph(spin("t", "9s"), deadline="1s"), "top")["outcome"] == "refused"
    page = Page(canopy, "top", "--metrics-only", "--bearer-file", "token")
    kept = canopy.folder / "token"
    assert (kept.read_text(), stat.S_IMODE(kept.stat().st_mode)) == (page.token + "\n", 0o600)
    assert Page(canopy, "top", "--bearer-file", "token").token == page.token
    assert page.request(f"/{page.token}/").status == 404

    metrics = page.metrics()
    counts = [metrics[f'canopy_runs_total{{node="top",outcome="{o}"}}'] for o in ("ok", "late", "refused")]
    assert counts == [1, 0, 1]
    assert metrics['canopy_run_latency_seconds_bucket{node="top",le="0.025"}'] == 0
    assert metrics['canopy_run_latency_seconds_bucket{node="top",le="+Inf"}'] == 1
    camera = "node=" + json.dumps(CAMERA, ensure_ascii=False)
    assert metrics[f"canopy_node_up{{{camera}}}"] == 1
    assert sum(value for name, value in metrics.items() if f"busy_seconds_total{{{camera}" in name) >= 0.03

    tree.terminate()
    tree.wait(timeout=30)
    canopy.eventually(lambda: page.metrics() == {"canopy_connected": 0})
    canopy.up(site)
    canopy.eventually(lambda: page.metrics().get('canopy_runs_total{node="top",outcome="ok"}') == 0)


def test_nothing_inside_a_private_subtree_shows_above_it(canopy):
    hardware = {"components": [{"name": "secretpu", "kind": "cpu"}]}
    inner = {"name": "secretnode", "parent": "firm", "hardware": hardware, "streams": [boxes_stream(0.5)]}
    firm = {"name": "firm", "parent": "top", "private": True, "hardware": "none"}
    canopy.up({"nodes": [{"name": "top", "hardware": "none"}, firm, inner]})
    above, within = Page(canopy, "top"), Page(canopy, "firm")
    assert canopy.submit(graph(spin("t")), "top", "--trace", "trace.json")["outcome"] == "ok"
    assert canopy.submit(graph(spin("t", "9s"), deadline="1s"), "top")["outcome"] == "refused"
    canopy.eventually(lambda: above.state()["misses"] and above.state()["runs"] and within.state()["samples"])
    shown = json.dumps([above.state(), above.metrics()]) + (canopy.folder / "trace.json").read_text()
    assert "firm" in shown
    assert "secret" not in shown
    assert {"secretnode", "secretpu"} <= set(re.findall(r"secret\w+", json.dumps(within.state())))


def test_the_page_shows_the_tree_at_work_and_names_stay_text(canopy, browser):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    camera = {"name": CAMERA, "parent": MARKUP, "streams": [boxes_stream(0.9, 0.6)]}
    canopy.up({"nodes": [{"name": MARKUP, "hardware": BOARD}, camera]})
    page = Page(canopy, MARKUP)
    browser.open(page.address)
    canopy.eventually(lambda: browser.texts("#tree bdi") == [MARKUP, CAMERA], 60)
    browser.evaluate("span.value = 120; span.dispatchEvent(new Event('change'))")
    assert browser.texts("#hardware .strong") == ["cpu0", "cpu1", "<i>dram"]

    def pair(name, memory):
        more = {"node": MARKUP, "uses": {"memory": memory}}
        return graph(*(spin(name + pu, "300ms", pu=pu, **more) for pu in ("cpu0", "cpu1")))

    assert canopy.submit(pair("apart", "0GB/s"), CAMERA)["outcome"] == "ok"
    assert canopy.submit(pair(MARKUP, "8GB/s"), CAMERA)["outcome"] == "ok"
    assert canopy.submit(graph(spin(MARKUP, "9s"), deadline="1s"), CAMERA)["outcome"] == "refused"
    (miss,) = canopy.eventually(lambda: browser.texts("#misses tr[tabindex]"))
    assert f"no PU can take task '{MARKUP}'" in miss
    (interval,) = browser.texts("#timeline .contention")
    assert re.search(f"<i>dram: {re.escape(MARKUP)}cpu., {re.escape(MARKUP)}cpu.$", interval)

    browser.press("#timeline .task", MARKUP + "cpu1")
    (why,) = browser.texts("#why")
    assert f"{MARKUP}/cpu1 was chosen" in why
    assert "(alone: 300 ms)" in why
    assert browser.texts("#pause") == ["Resume"]
    assert len(browser.texts("#timeline .task.chosen .predicted")) == 2
    browser.press("#misses tr")
    assert "past the deadline of 1s" in browser.texts("#why td")[1]

    canopy.eventually(lambda: "confidence 0.75" in "".join(browser.texts("#streams h3")))
    assert browser.evaluate("document.querySelector('.confidence').getAttribute('d')").startswith("M")
    browser.press("#tree tr", CAMERA)
    assert browser.texts("#hardware-of") == [f"of {CAMERA}"]

    colours = []
    for scheme in ("light", "dark"):
        browser.use_scheme(scheme)
        colours.append(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours[0] != colours[1]
    assert browser.texts("body script, main img, main i:not(:empty)") == []
    assert browser.complaints() == []
    requests = [params["request"]["url"] for params in browser.params_of("Network.requestWillBeSent")]
    assert requests
    assert all(address.startswith(page.address) for address in requests)

    page.process.terminate()
    canopy.eventually(lambda: browser.texts("#connection") == ["disconnected"])


@needs_models
def test_the_page_marks_each_model_version_of_a_detector(canopy, browser, shared_data):
    card = {"file": str(shared_data / "vision/models/fastestdet_352.onnx"), "head": "fastestdet"}
    source = str(min((shared_data / "vision/pets2009/s2l1/images").iterdir()))
    stream = {"name": "door", "source": source, "rate": "1Hz", "deadline": "60s", "student": card}
    stream |= {"teacher": card, "retrain": {"frames": 1, "epochs": 1, "held_out": 0}}
    canopy.up({"nodes": [{"name": "cam", "streams": [stream]}]})
    page = Page(canopy, "cam")
    browser.open(page.address)
    canopy.eventually(lambda: browser.texts(".version text") == ["model 1"], 60)
    assert canopy.lines("retrain", "door", "--node", "cam", timeout=300)[0]["outcome"] == "ok"
    canopy.eventually(lambda: browser.texts(".version text") == ["model 1", "model 2"], 60)
    canopy.eventually(lambda: "version 2 is in service" in " ".join(browser.texts(".events li")), 60)
    metrics = page.metrics()
    assert metrics['canopy_stream_model_version{node="cam",stream="door"}'] == 2
    assert 0 < metrics['canopy_stream_confidence{node="cam",stream="door"}'] <= 1
