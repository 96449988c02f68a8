"""A worker process: queue_worker.py DB LOG LEASE. It notes each job in LOG as it runs."""

import asyncio
import os
import sys

import timebuckets


async def main():
    log = os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    async def handle(job):
        os.write(log, b"%d\n" % job.id)

    async with timebuckets.open_database(sys.argv[1]) as database:
        await database.worker(
            {"job": handle}, concurrency=20, lease=float(sys.argv[3]), poll=0.1
        ).run()


asyncio.run(main())
