import asyncio
import concurrent.futures as cf
import json
import os
import pickle
import signal
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import canopy
import numpy as np
import pytest
from python_support import ONE_CPU, PROBES, eventually, finish, one, output, script

NOOP = one("noop")
ENDLESS = one("spin", time="100s", deadline="1000s")


@pytest.fixture(scope="module", autouse=True)
def tree(tmp_path_factory):
    graph = {"tasks": [{"id": "count", "kind": "Count"}], "outputs": ["count"]}
    streams = [{"name": name, "rate": 20, "deadline": "30s", "graph": graph} for name in ("a", "b")]
    nodes = [
        {"name": "server", "python": [PROBES], "limits": {"detached": 1}},
        {"name": "cam", "parent": "server"},
        {"name": "apart", "python": PROBES, "cpus": ONE_CPU, "streams": streams},
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANOPY_HOME", str(tmp_path_factory.mktemp("home")))
        with canopy.up({"nodes": nodes}):
            yield


@pytest.fixture
def client():
    with canopy.Client(node="cam") as client:
        eventually(lambda: "echo" in client.kinds())
        yield client


def test_long_runs_and_their_cancellations_keep_their_place_in_a_burst_of_short_ones(client):
    short = client.prepare(one("noop", deadline="1000s"))
    endless = client.prepare(one("spin", time="100s", deadline="100000s"))
    for _ in range(3):
        shorts = [client.submit(short) for _ in range(2000)]
        longs = [client.submit(endless) for _ in range(5)]
        for future in longs:
            future.stop()
        assert [future.result(60).outcome for future in longs] == ["cancelled"] * 5
        runs = [future.result(60) for future in shorts]
        assert {run.outcome for run in runs} == {"ok"}
        assert [run.id for run in runs] == sorted({run.id for run in runs})


def test_a_dict_a_path_and_a_built_graph_all_run(client, tmp_path):
    built = canopy.Graph(deadline=timedelta(minutes=1))
    built.output(built.task("spin", built.task("noop"), time="1ms", output="3B", id="t"))
    (tmp_path / "graph.yaml").write_text(json.dumps(built.to_dict()))
    for graph in (
        built,
        built.to_dict(),
        tmp_path / "graph.yaml",
        str(tmp_path / "graph.yaml"),
        client.prepare(built),
    ):
        future = client.submit(graph)
        assert isinstance(future, cf.Future)
        run = future.result(60)
        assert (run.outcome, run.reason, run.outputs) == ("ok", "", {"t": b"\0\0\0"})
        assert 0.001 <= run.latency_s < 60
        assert [(task.id, task.node, task.attempts) for task in run.tasks] == [
            ("noop", "cam", 1),
            ("t", "cam", 1),
        ]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"kind": "nop"}, "graph['tasks'][1]['kind']: task 'b' has unknown kind 'nop'; did you mean 'noop'?"),
        (
            {"kind": "noop", "after": ["a", "c"]},
            "graph['tasks'][1]['after'][1]: task 'b' comes after unknown",
        ),
        ({"kind": "noop", "tiem": "1ms"}, "graph['tasks'][1]['tiem']: unknown key 'tiem'"),
        ({"kind": "spin", "time": 5}, "graph['tasks'][1]['time']: "),
    ],
)
def test_a_fault_in_a_graph_names_its_subscript(client, task, message):
    with pytest.raises(canopy.Error) as raised:
        client.submit({"tasks": [{"id": "a", "kind": "noop"}, {"id": "b", **task}]})
    assert str(raised.value).startswith(message)


def test_a_missing_node_and_a_missing_input_are_errors(client):
    with pytest.raises(canopy.Error, match="no node of that name is running"):
        canopy.Client("nowhere")
    with pytest.raises(canopy.Error, match="'x'"):
        client.submit(one("noop", "x"))


def test_a_refusal_is_a_result_and_can_be_explained(client):
    run = client.submit(one("spin", time="100s", deadline="50s")).result(60)
    assert run.outcome == "refused" and not run.ok
    with pytest.raises(canopy.RunError, match="refused") as raised:
        run.check()
    assert raised.value.run is run
    why = client.explain(run)
    assert why.outcome == "refused" and ("cam", "too_late") in {(c.node, c.verdict) for c in why.candidates}
    assert "past the deadline" in str(why)


def test_status_lists_the_subtree():
    with canopy.Client("server") as client:
        nodes = client.status()
    assert [(node.name, node.parent, node.state) for node in nodes] == [
        ("server", None, "up"),
        ("cam", "server", "up"),
    ]
    assert nodes[0].pus[0].has_executor


@pytest.mark.parametrize(
    "value",
    [b"", b"\xff\0", "", "naïve 🌳", "3", None, True, 2**70, 0.1, [1, "a", {"b": None}], b"x" * 300_000],
    ids=lambda value: repr(value)[:12],
)
def test_plain_values_cross_a_link_and_a_worker_unchanged(client, value):
    echoed = output(client, one("echo", "x"), x=value)
    assert echoed == value and type(echoed) is type(value)


def test_arrays_keep_their_type_shape_and_content(client):
    grid = np.arange(24).reshape(2, 3, 4)
    types = "? u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 c8 c16 >f4".split()
    odd = [grid.T, grid[:, ::2, ::-1], np.array(2.5), np.zeros((0, 3)), np.arange(200_000.0)]
    for array in [*map(grid.astype, types), *odd]:
        echoed = output(client, one("echo", "x"), x=array)
        assert (echoed.dtype.name, echoed.shape) == (array.dtype.name, array.shape)
        assert np.array_equal(echoed, array) and not echoed.flags.writeable


@pytest.mark.parametrize(
    "value", [np.array(["a"]), np.array([None]), {"a": np.zeros(2)}, {1, 2}, np.ma.masked_array([1], [True])]
)
def test_what_would_need_pickling_is_refused(client, value):
    with pytest.raises(TypeError, match="input 'x'"):
        client.submit(one("echo", "x"), {"x": value})


def test_an_array_can_be_changed_as_soon_as_it_is_submitted(client):
    array = np.zeros(500_000)
    view = array.view()
    view.flags.writeable = False
    futures = []
    for number in range(6):
        array[:] = number
        futures.append(client.submit(one("echo", "x"), {"x": view if number % 2 else array}))
    array[:] = -1
    assert [set(future.result(60).check().outputs["t"]) for future in futures] == [{n} for n in range(6)]


def test_an_unpickled_array_is_not_taken_for_immutable(client):
    array = pickle.loads(pickle.dumps(np.zeros(100_000), 4))
    frozen = canopy.freeze(array)
    array[:] = 1
    assert set(output(client, one("echo", "x"), x=frozen)) == {0}


def test_outputs_and_bytes_are_not_copied_again(client):
    array = output(client, one("echo", "x"), x=np.arange(100_000))
    assert not array.flags.owndata
    for immutable in (array, b"x" * 100_000):
        assert np.shares_memory(np.frombuffer(canopy.freeze(immutable), "u1"), np.frombuffer(immutable, "u1"))


def test_borrowed_bytes_are_given_back(client):
    data = os.urandom(10_000)
    references = sys.getrefcount(data)
    output(client, one("echo", "x"), x=data)
    eventually(lambda: client.status() and sys.getrefcount(data) == references)


def test_futures_work_with_the_standard_library(client):
    assert all(future.result().ok for future in cf.as_completed([client.submit(NOOP) for _ in range(20)], 60))
    endless, quick = client.submit(ENDLESS), client.submit(NOOP)
    assert cf.wait([endless, quick], 60, cf.FIRST_COMPLETED) == ({quick}, {endless})
    with pytest.raises(cf.TimeoutError):
        endless.result(0.01)
    ended = threading.Event()
    client.submit(NOOP).add_done_callback(lambda _: client.submit(NOOP).result(60).ok and ended.set())
    assert ended.wait(60)
    eventually(client.submit(NOOP).done)


def test_cancel_gives_up_the_result_and_stop_keeps_it(client):
    stopped, cancelled = client.submit(ENDLESS), client.submit(ENDLESS)
    stopped.stop()
    assert stopped.result(60).outcome == "cancelled" and not stopped.cancel()
    assert cancelled.cancel() and cancelled.cancel() and cancelled.cancelled()
    assert cf.wait([cancelled], 60).done == {cancelled}
    with pytest.raises(cf.CancelledError):
        cancelled.result()
    eventually(lambda: client.explain(stopped.result().id + 1).outcome == "cancelled")


def test_asyncio_awaits_runs_and_a_timeout_cancels_one(client):
    async def main():
        runs = await asyncio.gather(*(client.submit(NOOP) for _ in range(10)))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.submit(ENDLESS), 0.05)
        return [await client.submit(NOOP), *runs]

    last, *runs = asyncio.run(main())
    assert all(run.ok for run in runs)
    eventually(lambda: client.explain(last.id - 1).outcome == "cancelled")


def test_closing_ends_the_waits_of_other_threads(client):
    future = client.submit(ENDLESS)
    with cf.ThreadPoolExecutor() as threads:
        waits = [threads.submit(future.result, 60), threads.submit(list, client.watch())]
        time.sleep(0.05)
        client.close()
        assert waits[0].result(60).reason == "the client was closed" and waits[1].result(60) == []
    with pytest.raises(canopy.Error, match="closed"):
        client.submit(NOOP)


def test_a_stream_is_an_iterator_and_its_stateful_kind_sees_frames_in_order():
    async def collect(frames):
        return [await anext(frames) for _ in range(12)]

    with canopy.Client("apart") as client:
        only_a = (frame for frame in client.watch("apart/a") if frame.run.ok)
        frames = [next(only_a) for _ in range(4)]
        assert {frame.stream for frame in asyncio.run(collect(client.watch()))} == {"a", "b"}
    assert {(frame.node, frame.stream) for frame in frames} == {("apart", "a")}
    assert all(frame.frames == 1 and 0 < time.time() - frame.captured < 600 for frame in frames)
    counts = [frame.run.outputs["count"] for frame in frames]
    assert [count["frame"] for count in counts] == [frame.number for frame in frames]
    assert [count["seen"] - counts[0]["seen"] for count in counts] == [0, 1, 2, 3]


def test_a_detached_run_outlives_its_client():
    with canopy.Client("server") as first:
        kept = first.submit_detached(one("echo", "x"), {"x": np.arange(3.0)})
        first.attach(kept).result(60)
        endless = first.submit_detached(ENDLESS)
        with pytest.raises(canopy.RunError, match="refused"):
            first.submit_detached(NOOP)
    with canopy.Client("server") as second:
        assert second.attach(kept).result(60).outputs["t"].tolist() == [0, 1, 2]
        assert second.cancel(endless).outcome == "cancelled"
        assert [(run.id, run.outcome) for run in second.detached_runs()] == [
            (kept, "ok"),
            (endless, "cancelled"),
        ]
        assert second.logs(kept).events[-1].kind == "ended"


def test_ctrl_c_ends_every_wait_and_leaves_the_client_usable(client):
    (node,) = client.status()
    program = script(f"""
        import concurrent.futures as cf, os, signal, threading, canopy
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = canopy.Client("cam", most_outstanding=1, patience_s=100)
        frames, future = client.watch(), client.submit({ENDLESS})
        waits = [future.result, lambda: cf.wait([future]), lambda: client.submit({NOOP}),
                 lambda: next(frames), client.status, lambda: canopy.Client("cam")]
        os.kill({node.pid}, signal.SIGSTOP)
        for wait in waits:
            try:
                threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()  # needs the GIL
                wait()
            except KeyboardInterrupt:
                print("interrupted")
        os.kill({node.pid}, signal.SIGCONT)
        future.cancel()
        print(client.submit({NOOP}).result().outcome)
    """)
    try:
        assert finish(program)[0].split() == ["interrupted"] * 6 + ["ok"]
    finally:
        os.kill(node.pid, signal.SIGCONT)


def test_the_interpreter_exits_cleanly_while_threads_wait_and_work():
    program = f"""
        import threading, time, canopy
        client = canopy.Client("server")
        def churn():
            while True:
                client.submit({one("noop", "x")}, {{"x": b"x" * 20_000}}).add_done_callback(lambda _: None)
                client.status()
        endless = client.submit({ENDLESS})
        for work in (churn, churn, endless.result, lambda: list(canopy.Client("apart").watch())):
            threading.Thread(target=work, daemon=True).start()
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.15)  # the threads ask for the GIL while the interpreter ends
        slow = SlowToGo()
        time.sleep(0.1)
    """
    for process in [script(program) for _ in range(2)]:
        assert finish(process) == ("", "")


def test_a_forks_child_is_told_to_make_its_own_client_and_spares_its_parents():
    program = script(f"""
        import concurrent.futures as cf, os, sys, canopy
        client = canopy.Client("server")
        frames, future = client.watch(), client.submit({ENDLESS})
        cf.wait([future], 0)
        if os.fork() == 0:
            for use in (lambda: client.submit({NOOP}), future.result, lambda: next(frames)):
                try:
                    use()
                except canopy.Error as error:
                    print("make a new Client" in str(error))
            client.close()
            print(len(cf.wait([canopy.Client("server").submit({NOOP})]).done))
            sys.exit()
        print(os.wait()[1], future.done(), client.submit({NOOP}).result().outcome)
    """)
    assert finish(program)[0].split() == ["True"] * 3 + ["1", "0", "False", "ok"]


def test_a_tree_ends_with_its_program_however_that_ends():
    program = script("""
        import time, canopy
        print(canopy.up().client().status()[0].pid, flush=True)
        time.sleep(60)
    """)
    with program:
        node = int(program.stdout.readline())
        program.kill()

    def has_ended():
        try:
            return Path(f"/proc/{node}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    eventually(has_ended)
