"""Timebuckets beside other time-series databases. `compare.py` is the command."""
