"""The work that is measured on every store."""

BATCH: list[dict[str, object]] = [
    {"event": "Received", "host": f"fe{n % 25}", "value": n / 8}
    | {"time": f"2024-05-17T09:30:{n % 60:02}.{n:03}Z"}
    for n in range(1000)
]
GRAPH_EVENTS = 10_000_000
ZONES = ("UTC", "Europe/Berlin", "Asia/Kolkata", "Pacific/Auckland", "Australia/Lord_Howe")
SPAN_HOURS = (
    0.25,
    1,
    6,
    24,
    72,
    7 * 24,
    20 * 24,
    40 * 24,
    90 * 24,
    240 * 24,
    365 * 24,
    990 * 24,
    1090 * 24,
)
