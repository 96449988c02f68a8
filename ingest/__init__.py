"""Reading events from requests and files, and committing them in groups."""
