"""Reading and validating a whole file before any of it is stored."""

import gzip
import hashlib
import io
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from timebuckets.core import clock
from timebuckets.core.errors import InvalidInputError, Problem, quote
from timebuckets.core.events import SCHEMA, SeriesKey
from timebuckets.ingest.formats import csv, json, parquet
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import BLOCK_BYTES, Block, absent_field, unreadable
from timebuckets.ingest.validation import Validator, good_positions

SPOOL_SCHEMA = SCHEMA.append(pa.field("record", pa.int64()))

_MOST_IGNORED_NAMES = 50
_MOST_SERIES = 1_000_000


@dataclass(frozen=True, slots=True)
class ValidatedFile:
    digest: str  # of the content and the mapping
    overlap_digest: str  # of the content and its series: shared by imports that would double them
    records: int
    rejected: int
    problems: list[Problem]
    ignored: list[str]
    series: set[SeriesKey]


class _Tap(io.RawIOBase):
    """Shows each piece of a stream to an observer as it is read."""

    def __init__(self, source: io.BufferedIOBase, observe: Callable[[bytes], object]) -> None:
        self._source = source
        self._observe = observe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._source.read(len(buffer))
        self._observe(piece)
        buffer[: len(piece)] = piece
        return len(piece)


def validate_file(
    path: Path, mapping: Mapping, spool: IO[bytes], on_read: Callable[[int], None]
) -> ValidatedFile:
    """Write the file's good events to `spool`. It is read once, so it may be a pipe."""
    digest = hashlib.sha256()
    validator, fields = Validator(mapping, clock.now()), _FieldCensus(mapping)
    series: set[SeriesKey] = set()
    try:
        with path.open("rb") as file, pa.ipc.new_stream(spool, SPOOL_SCHEMA) as writer:
            stored = io.BufferedReader(_Tap(file, lambda piece: on_read(len(piece))), BLOCK_BYTES)
            plain = (
                gzip.GzipFile(fileobj=stored) if stored.peek().startswith(b"\x1f\x8b") else stored
            )
            content = io.BufferedReader(_Tap(plain, digest.update), BLOCK_BYTES)
            for block in _read_blocks(content, mapping):
                fields.count(block)
                first_record = validator.records
                batch = validator.check(block)
                records = np.array(good_positions(block), np.int64) + first_record
                writer.write_table(batch.to_table().append_column("record", pa.array(records)))
                series |= batch.series
                if len(series) > _MOST_SERIES:
                    message = f"over {_MOST_SERIES:,} host-and-event pairs; keep ids in tags"
                    raise unreadable(None, message, "too_many_series")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise unreadable(None, f"this gzip file is cut off or damaged ({error})") from None
    except OSError as error:
        raise InvalidInputError(error.strerror or str(error), code="unreadable_file") from None
    if validator.records:
        fields.refuse_absent()
    return ValidatedFile(
        _digest_with(digest.digest(), mapping.identity()),
        _digest_with(digest.digest(), ascii(sorted(series))),
        validator.records,
        validator.rejected,
        validator.problems,
        sorted(fields.ignored),
        series,
    )


def _digest_with(content: bytes, text: str) -> str:
    return hashlib.sha256(content + text.encode("utf-8", "surrogateescape")).hexdigest()


def _read_blocks(content: "io.BufferedReader[Any]", mapping: Mapping) -> Iterator[Block]:
    start = content.peek().lstrip(b"\xef\xbb\xbf \t\r\n")
    if start.startswith(b"PAR1"):
        with tempfile.TemporaryFile() as seekable:
            shutil.copyfileobj(content, seekable)
            yield from parquet.read(seekable, mapping)
    elif start.startswith(b"[") and start[1:].lstrip().startswith(b"{"):
        raise unreadable(1, "this is a JSON array; write one object on each line (jq -c '.[]')")
    elif start.startswith(b"{"):
        yield from json.read_lines(content, mapping)
    else:
        yield from csv.read(content, mapping)


class _FieldCensus:
    """Catches a misspelt field name, which would otherwise pass as a field that is always empty."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._unseen = mapping.wanted_fields()
        self.ignored: set[str] = set()

    def count(self, block: Block) -> None:
        mapping = self._mapping
        self.ignored.update(islice(block.ignored, _MOST_IGNORED_NAMES - len(self.ignored)))
        columns = {mapping.fields[role]: column for role, column in block.columns.items()}
        columns |= {path: block.tag_columns[tag] for tag, path in mapping.tag_fields.items()}
        self._unseen -= {
            path
            for path in self._unseen & columns.keys()
            if block.is_text or any(value is not None for value in columns[path])
        }
        time_field = mapping.fields["time"]
        if time_field in self._unseen and self.ignored and not mapping.skips_errors:
            message = absent_field(time_field, "time_field", sorted(self.ignored))
            raise unreadable(block.line_of(0), message)

    def refuse_absent(self) -> None:
        for path, parameter in self._mapping.named_fields().items():
            if path in self._unseen:
                raise unreadable(None, absent_field(path, parameter, sorted(self.ignored)))
        for name in self.ignored:
            role = name.strip().lower()
            if role in self._unseen and role in ("host", "event", "value"):
                message = f"{quote(name)} is not {role!r}; rename it, or give it to --{role}-field"
                raise unreadable(None, message)
