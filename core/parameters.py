"""Name-value pairs, as a URL, command flags and Python arguments all supply them."""

from collections.abc import Iterable, Sequence

from timebuckets.core.errors import bad_parameter, quote, suggest

LONGEST_URL = 128 * 1024

Pairs = Sequence[tuple[str, str]]


class Parameters:
    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name, []).append(value)

    def names(self) -> list[str]:
        return list(self._values)

    def refuse_unknown(self, known: Sequence[str]) -> None:
        for name in self._values:
            if name not in known:
                raise bad_parameter(
                    name,
                    f"unknown parameter{suggest(name, known)}; "
                    f"use any of {', '.join(known) or 'none'}",
                    code="unknown_parameter",
                )

    def many(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def one(self, name: str) -> str | None:
        values = self.many(name)
        if len(values) > 1:
            raise bad_parameter(name, "is given more than once; give it once")
        return values[0].strip() if values else None

    def text(self, name: str, default: str) -> str:
        value = self.one(name)
        return default if value is None else value

    def choice(self, name: str, choices: Sequence[str]) -> str | None:
        value = self.one(name)
        if value is None:
            return None
        if value.lower() not in choices:
            raise bad_parameter(
                name, f"{quote(value)} is not one of {', '.join(choices)}{suggest(value, choices)}"
            )
        return value.lower()
