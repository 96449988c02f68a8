"""One module for each format. They turn bytes into records, and know nothing of storage."""
