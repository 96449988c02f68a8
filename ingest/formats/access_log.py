"""Web servers' common and combined access logs, with or without a virtual host in front."""

import re

EVENT = "request"

_QUOTED = r'(?:[^"\\]|\\.)*+'
_LINE = re.compile(
    r"(?:(?P<vhost>\S++) (?=\S++ \S++ \S++ \[))?(?P<client>\S++) \S++ (?P<user>[^[]{1,256}) "
    r"\[(?P<time>\d\d?/\w{3}/\d{4}:[^]]{1,30})\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>\d{{3}}) (?P<bytes>\d{{1,18}}|-)'
    rf'(?: "(?P<referer>{_QUOTED})" "(?P<agent>{_QUOTED})")?(?!\S)',
    re.ASCII,
)
_REQUEST = re.compile(r"([A-Z]{1,20}) ([^ ?]*)")


def parse_line(line: str) -> dict[str, str | None] | None:
    """The fields vhost, client, user, time, method, path, status, bytes, referer and agent."""
    match = _LINE.match(line)
    if not match:
        return None
    fields = {name: None if text == "-" else text for name, text in match.groupdict().items()}
    request = _REQUEST.match(fields.pop("request") or "")  # a scanner may have sent anything
    fields["method"], fields["path"] = request.groups() if request else (None, None)
    return fields
