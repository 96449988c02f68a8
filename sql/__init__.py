"""The stores. All SQL lives in this package."""
