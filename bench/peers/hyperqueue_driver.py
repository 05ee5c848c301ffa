"""hyperqueue_driver.py COUNT: prints how many times a second HyperQueue runs `/bin/true`.

Its server listens on every address, so this runs only where there is no interface but loopback.
"""

import os
import signal
import socket
import sys
import tempfile
import time
from typing import Any

import hyperqueue  # type: ignore[import-not-found]
from hyperqueue.cluster import LocalCluster, WorkerConfig  # type: ignore[import-not-found]

# A worker starts one process at a time, so each core gets its own. It would wait for the scheduler
# between tasks unless it had spare slots.
SLOTS_IN_WORKER = 16
BETWEEN_POLLS = 0.02
LIFETIME = 300  # seconds


class Unfinished(Exception):
    pass


def give_up_if_unfinished(jobs: dict[int, Any]) -> None:
    if not all(job["completed"] for job in jobs.values()):
        raise Unfinished


def seconds_of_job(client: Any, count: int) -> float:
    job = hyperqueue.Job()
    for _ in range(count):
        job.program(["/bin/true"], stdout=None, stderr=None)
    # Its Python layer is spared: describing the job is not timed, and its own wait looks but once a second.
    description = job._build(client)
    start = time.perf_counter()
    number = client.connection.submit_job(description)
    while True:
        try:
            if client.connection.wait_for_jobs([number], give_up_if_unfinished):
                raise SystemExit("a task of HyperQueue's failed")
            return time.perf_counter() - start
        except Unfinished:
            time.sleep(BETWEEN_POLLS)


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("HyperQueue is run only in a network namespace with nothing but loopback")
    signal.alarm(LIFETIME)  # its server catches SIGINT and SIGTERM, and the wait then never ends
    count = int(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder, LocalCluster(folder) as cluster:
        for _ in os.sched_getaffinity(0):
            cluster.start_worker(WorkerConfig(cores=SLOTS_IN_WORKER))
        client = cluster.client()
        seconds_of_job(client, count // 10)
        print(count / seconds_of_job(client, count))


if __name__ == "__main__":
    main()
