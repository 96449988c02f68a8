"""Events, times, bucket edges, queries, results and errors. Nothing here does I/O."""
