"""A connection to one node."""

import os
import time
import weakref
from collections.abc import Mapping
from functools import partial
from typing import TypeVar

from canopy import _programs
from canopy._future import RunFuture
from canopy._graph import Graph, GraphLike, read_document
from canopy._native import Connection, Error, GraphReader, PreparedGraph
from canopy._reports import (
    Candidate,
    DetachedRun,
    Event,
    Explanation,
    Log,
    ModelVersion,
    NodeStatus,
    PuStatus,
    Run,
    RunError,
    StreamEvent,
    Versions,
)
from canopy._values import to_inputs
from canopy._watch import Events, Frames

Watcher = TypeVar("Watcher", Frames, Events)

_DOCUMENTS = (dict, Graph, Mapping)


class Client:
    """Talks to the node of that name under this CANOPY_HOME, or to the one whose token is or was given.

    Any thread may use it. If the node dies or is silent for `patience_s`, outstanding runs end `failed` and
    later calls raise Error. `submit` blocks while `most_outstanding` runs have yet to end.
    """

    def __init__(
        self, node: str, *, token: str = "", most_outstanding: int = 4096, patience_s: float = 10.0
    ) -> None:
        if most_outstanding < 1 or not patience_s > 0:
            raise ValueError("most_outstanding and patience_s must be above zero")
        self.node = node
        self._connect = partial(Connection, node, token, most_outstanding, patience_s)
        self._connection = self._connect()
        self._graphs = GraphReader(os.fsencode(_programs.FOLDER))
        self._watches: weakref.WeakSet[Frames | Events] = weakref.WeakSet()
        self._closed = False

    def close(self) -> None:
        """Outstanding runs end `failed`, and the node cancels them. Detached runs go on."""
        self._closed = True
        for frames in list(self._watches):
            frames.close()
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self, graph: GraphLike) -> PreparedGraph:
        """Reads and checks a graph once, with its files and models, for submitting it many times."""
        if isinstance(graph, PreparedGraph):
            return graph
        if isinstance(graph, _DOCUMENTS):
            return read_document(graph, self._read)
        return self._read(graph, None)

    def _read(self, file: str | os.PathLike[str], content: str | None) -> PreparedGraph:
        return self._graphs.read(self._connection, os.fsencode(file), content)

    def submit(
        self, graph: GraphLike, inputs: Mapping[str, object] | None = None, *, release: float | None = None
    ) -> RunFuture:
        """Starts a run. The inputs may be changed as soon as this returns.

        Latency and the deadline count from `release`, a reading of time.monotonic(), which this waits for.
        """
        prepared, values = self.prepare(graph), to_inputs(inputs)
        if release is not None:
            if not 0 <= release < float("inf"):
                raise ValueError("release is a reading of time.monotonic()")
            if (early := release - time.monotonic()) > 0:
                time.sleep(early)
        return RunFuture(self._connection.submit(prepared, values, release))

    def retrain(self, stream: str) -> RunFuture:
        """Teaches a stream's student. The run's output is the new model."""
        return RunFuture(self._connection.retrain(stream))

    def cancel_all(self) -> None:
        """Asks the node to cancel every outstanding run. Their results still follow."""
        self._connection.cancel_all()

    def watch(self, stream: str | None = None) -> Frames:
        """The frames of the subtree's streams from now on, or only those of `NAME` or `NODE/NAME`."""
        return self._start(Frames, stream)

    def events(self, stream: str | None = None) -> Events:
        """The same for their starts, ends, drifts, retrainings and swaps."""
        return self._start(Events, stream)

    def _start(self, kind: type[Watcher], stream: str | None) -> Watcher:
        if self._closed:
            raise Error("the client was closed")
        watching = kind(self._connect(), stream)
        self._watches.add(watching)
        return watching

    def versions(self, stream: str, use: int | None = None) -> Versions:
        """Of the model of one of the node's own streams. `use` first puts that version in service."""
        current, kept, events = self._connection.versions(stream, use)
        return Versions(
            current, [ModelVersion(*each) for each in kept], [StreamEvent(*each) for each in events]
        )

    def kinds(self) -> list[str]:
        """The task kinds that ship with Canopy, and those of the node's tree."""
        return self._connection.kinds()

    def status(self) -> list[NodeStatus]:
        """The node and its descendants, parents first."""
        return [
            NodeStatus(name, parent, state, pid, [PuStatus(*pu) for pu in pus])
            for name, parent, state, pid, pus in self._connection.status()
        ]

    def explain(self, run: Run | int | None = None) -> Explanation:
        """Where a run's tasks could have gone, and why they did not. By default, of the node's latest."""
        number, outcome, reason, omitted, places = self._connection.explain(None if run is None else _id(run))
        return Explanation(number, outcome, reason, omitted, [Candidate(*place) for place in places])

    def logs(self, run: Run | int) -> Log:
        """What happened to a run, and what its tasks printed."""
        events, omitted = self._connection.logs(_id(run))
        return Log([Event(*event) for event in events], omitted)

    def submit_detached(self, graph: GraphLike, inputs: Mapping[str, object] | None = None) -> int:
        """Starts a run that outlives this client, and returns its id. Raises RunError if the node is full."""
        run, refusal = self._connection.submit_detached(self.prepare(graph), to_inputs(inputs))
        if refusal is not None:
            raise RunError(Run(refusal))
        return run

    def attach(self, run: int) -> RunFuture:
        """A future for a detached run, ended or not."""
        return RunFuture(self._connection.attach(run))

    def cancel(self, run: int) -> Run:
        """Cancels a run by its id. The outcome says whether this came in time."""
        return Run(self._connection.cancel(run))

    def detached_runs(self) -> list[DetachedRun]:
        """Those that last and those whose results are still kept, oldest first."""
        return [DetachedRun(*run) for run in self._connection.detached_runs()]


def _id(run: Run | int) -> int:
    return run.id if isinstance(run, Run) else run
