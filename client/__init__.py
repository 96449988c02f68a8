"""A running service, reached over HTTP."""
