"""Every test in this folder runs on every store. A new store adds itself here."""

import pytest


@pytest.fixture(params=["duckdb"])
def database(request, tmp_path):
    return str(tmp_path / "timebuckets.duckdb")


@pytest.fixture(params=["unsummarized", "summarized"])
def settle(request):
    """Lets a test run both before and after the summaries have caught up."""

    async def settle_backend(backend):
        if request.param == "summarized":
            await backend.catch_up()

    return settle_backend
