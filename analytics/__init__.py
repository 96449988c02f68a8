"""Bucket queries, their output formats, figures and the page."""
