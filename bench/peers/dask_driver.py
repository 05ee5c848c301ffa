"""Runs one workload on a Dask cluster of two one-thread workers, and prints one number. run.py starts it."""

import logging
import os
import sys
import time
from functools import partial
from typing import Any

import distributed
from subjects import idle_cost
from workloads import burn_a_millisecond, echo, frame_releases, median_seconds, nothing, seconds_of


def run_chain(client: Any, length: int) -> None:
    last = None
    for _ in range(length):
        last = client.submit(nothing, last, pure=False)
    client.gather(last)


def share_on_time(client: Any, sensors: int, seconds: int) -> float:
    releases = frame_releases(sensors, seconds)
    ends: list[list[float]] = [[] for _ in releases]
    unfinished = set()

    def note_end(future: object, times: list[float]) -> None:
        times.append(time.monotonic())
        unfinished.discard(future)

    for release, frame_ends in zip(releases, ends, strict=True):
        if time.monotonic() > releases[-1] + 0.1:
            break  # no frame can be on time any more
        time.sleep(max(0.0, release - time.monotonic()))
        for _ in range(3):
            future = client.submit(burn_a_millisecond, pure=False)
            unfinished.add(future)
            future.add_done_callback(partial(note_end, times=frame_ends))
    time.sleep(0.1)
    on_time = [
        len(times) == 3 and max(times) <= release + 0.1 for release, times in zip(releases, ends, strict=True)
    ]
    return sum(on_time) / len(releases)


def measure(client: Any, workload: str, numbers: list[int]) -> float:
    second = [sorted(client.nthreads())[1]]
    match workload:
        case "round-trip":
            return median_seconds(200, lambda: client.submit(nothing, pure=False).result())
        case "second-node":
            return median_seconds(200, lambda: client.submit(nothing, pure=False, workers=second).result())
        case "independent":
            return 10_000 / seconds_of(lambda: client.gather(client.map(nothing, range(10_000), pure=False)))
        case "chain":
            return seconds_of(lambda: run_chain(client, 1000))
        case "megabyte":
            payload = b"x" * 1_000_000
            return median_seconds(
                50, lambda: client.submit(echo, payload, pure=False, workers=second).result()
            )
        case "memory" | "idle-cpu":
            return idle_cost(workload, list(client.run(os.getpid).values()))
        case "sensors":
            return share_on_time(client, *numbers)
    raise SystemExit(f"unknown workload '{workload}'")


def main() -> None:
    workload, numbers = sys.argv[1], list(map(int, sys.argv[2:]))
    dask: Any = distributed  # it is only partly annotated
    logging.disable()  # an overloaded cluster complains at length as it closes
    started = time.monotonic()
    with (
        dask.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        dask.Client(cluster) as client,
    ):
        client.submit(nothing).result()
        print(time.monotonic() - started if workload == "start" else measure(client, workload, numbers))


if __name__ == "__main__":
    main()
