"""/ecg/jobs: a recording is submitted, and its answer fetched later from any worker."""

import asyncio
from contextlib import ExitStack

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from protoserve.service.gate import VERSION_HEADER
from protoserve.service.messages import JobStatus, Refusal
from protoserve.service.score import Received, pieces_of, receive, run
from protoserve.service.worker import Worker


async def _work(worker: Worker, name: str, received: Received, cleanup: ExitStack) -> None:
    job_store, outcome = (
        worker.job_store,
        {"status": 503, "error": "scoring was stopped.", "field": None},
    )
    try:
        with cleanup:
            working = asyncio.create_task(run(worker, received, job_store.answer(name)))
            while not working.done():
                if not job_store.holds(name):  # it was deleted, perhaps through another worker
                    working.cancel()
                await asyncio.wait([working], timeout=0.5)
            outcome = {"version": working.result()}
    except Refusal as refusal:
        outcome = {"status": refusal.status, **refusal.body}
    finally:
        job_store.finish(name, outcome)


async def submit(worker: Worker, request: Request) -> JobStatus:
    worker.job_store.check_room()
    with ExitStack() as cleanup:
        received = await receive(worker, request, pieces_of(worker, request), cleanup)
        name = worker.job_store.add()
        worker.jobs.add(
            task := asyncio.create_task(_work(worker, name, received, cleanup.pop_all()))
        )
        task.add_done_callback(worker.jobs.discard)
    return worker.job_store.status(name)


def fetch(worker: Worker, name: str) -> Response:
    outcome, _ = worker.job_store.outcome(name)
    if outcome is None:
        raise Refusal(409, "id: the job is still running. Ask again shortly.", "id")
    if "error" in outcome:
        raise Refusal(outcome["status"], outcome["error"], outcome["field"])
    headers = {VERSION_HEADER: outcome["version"]}
    return FileResponse(worker.job_store.answer(name), 200, headers, "application/json")
