"""What is measured: each system, with its best protocol, settings and query."""
