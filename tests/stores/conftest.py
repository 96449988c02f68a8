import pytest


@pytest.fixture
def bins_for_few_events(monkeypatch):
    """So that a few hundred events are summarized in bins, and percentiles read those."""
    monkeypatch.setattr("timebuckets.sql.query.percentiles.FEW_EVENTS", 0)
    monkeypatch.setattr("timebuckets.sql.duckdb.summaries.FEWEST_ROWS_FOR_BINS", 1)
