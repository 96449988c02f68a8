"""The T-SQL, checked as far as is possible with no SQL Server."""

import pytest


@pytest.fixture
def dba(new_server_database):
    return new_server_database("postgresql")


@pytest.fixture
def database(dba):
    return dba.url
