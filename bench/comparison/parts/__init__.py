"""The parts of the comparison, each of which prints its own table."""
