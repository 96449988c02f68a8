"""CSV as people save it: any usual separator, a title above the header, empty rows.

Arrow reads each piece of the text that is regular. Python's reader, which defines the meaning,
takes the others, and finds the line of a bad record.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from timebuckets.ingest.formats.csv_header import WITHIN_LINES, Layout, find_header, lay_out
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import (
    BLOCK_BYTES,
    LONGEST_RECORD,
    Block,
    Column,
    Faults,
    record_too_long,
    unreadable,
)

_LINE_BREAK = re.compile(r"\r\n?|\n")
_FILE_PIECE = LONGEST_RECORD  # more could hide a record that is too long
_FEWEST_FOR_ARROW = 4096  # characters

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


def read(stream: IO[bytes], mapping: Mapping) -> Iterator[Block]:
    # Bad bytes pass through here, and are refused in the fields that are kept.
    source = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
    top = list(islice(_lines(source, 1), WITHIN_LINES))
    header = find_header(top, mapping)
    layout, line, text = lay_out(header, mapping), header.line + 1, "".join(top[header.line :])
    size = _FILE_PIECE if mapping.is_file else BLOCK_BYTES
    while text := text + source.read(size) + source.readline(LONGEST_RECORD + 1):
        lines = _count_lines(text)
        if len(text) - max(text.rfind(end, 0, -2) for end in "\r\n") > LONGEST_RECORD + 2:
            raise record_too_long(line + lines - 1)
        block = _regular_block(text, line, header.separator, layout)
        if block is None:
            rows, lines = _rows(text, _lines(source, line + lines), line, header.separator)
            block = _block(rows, line, layout)
        yield block
        line, text = line + lines, ""


def _lines(source: IO[str], number: int) -> Iterator[str]:
    while line := source.readline(LONGEST_RECORD + 1):
        if len(line) > LONGEST_RECORD:
            raise record_too_long(number)
        yield line
        number += 1


def _count_lines(text: str) -> int:
    breaks = text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
    return breaks + (text[-1] not in "\r\n")


def _rows(text: str, more: Iterable[str], line: int, separator: str) -> tuple[list[list[str]], int]:
    """The rows that begin in the text, of which the last may go on in `more`; and their lines."""
    lines = chain(io.StringIO(text, newline=""), more)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, wanted = list[list[str]](), _count_lines(text)
    try:
        while reader.line_num < wanted:
            rows.append(next(reader))
    except csv.Error as error:
        raise unreadable(
            _line_numbers(rows, line)[-1],
            f"the quotes do not pair up, or a field is too long ({error}); "
            "close each quoted field, and double the quotes inside it",
        ) from None
    return rows, reader.line_num


def _has_regular_quotes(content: bytes, separator: str) -> bool:
    """Each opens or closes a whole field, or is one of a doubled pair within one."""
    if b'"' not in content:
        return True
    octets = np.frombuffer(b"\n" + content + b"\n", np.uint8)
    quotes = np.flatnonzero(octets == ord('"'))
    outside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'\r\n"{separator}'.encode())).all())


def _regular_block(text: str, line: int, separator: str, layout: Layout) -> Block | None:
    names = [str(at) for at in range(layout.width)]
    wanted = sorted({names[at] for at in (*layout.roles.values(), *layout.tags.values())})
    if len(text) < _FEWEST_FOR_ARROW or not layout.roles or text[0] == "\ufeff" or "\0" in text:
        return None
    try:
        if not _has_regular_quotes(content := text.encode(), separator):
            return None
        table = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )
    except (pa.ArrowInvalid, UnicodeEncodeError):
        return None
    roles, tags = (
        {name: table[names[at]].combine_chunks() for name, at in places.items()}
        for places in (layout.roles, layout.tags)
    )
    telling = roles.get("time", next(iter(roles.values())))
    may_have_empty_rows = pc.min(pc.binary_length(pc.utf8_trim_whitespace(telling))).as_py() == 0
    if may_have_empty_rows or any(pc.any(pc.starts_with(t, " ")).as_py() for t in tags.values()):
        return None
    tags = {name: pc.if_else(pc.equal(texts, ""), None, texts) for name, texts in tags.items()}
    lines = cache(lambda: _line_numbers(_rows(text, (), line, separator)[0], line))
    block = partial(Block, ignored=layout.ignored, is_text=True, mapping=layout.mapping)
    return block(len(table), roles, lambda position: lines()[position], tags)


def _line_numbers(rows: Sequence[Sequence[str]], first_line: int) -> list[int]:
    """Where each row starts, and where the next would."""
    heights = (1 + len(_LINE_BREAK.findall(",".join(row))) for row in rows)
    return list(accumulate(heights, initial=first_line))


def _block(all_rows: list[list[str]], first_line: int, layout: Layout) -> Block:
    rows, width = all_rows, layout.width
    kept: Sequence[int] = range(len(rows))
    faults: Faults = {}
    if set(map(len, rows)) != {width} or not all(map(any, rows)):
        kept = [at for at, row in enumerate(rows) if "".join(row).strip()]
        rows = [rows[at] for at in kept]
        for position, row in enumerate(rows):
            if len(row) < width or any(row[width:]):
                faults[position] = (
                    None,
                    f"has {len(row)} fields where the header has {width}; "
                    "add what is missing, or quote a field that holds the separator",
                )
                rows[position] = [""] * width
    lines = cache(lambda: _line_numbers(all_rows, first_line))

    def column(at: int) -> Column:
        return [row[at] for row in rows]

    def tag_column(at: int) -> list[Any]:
        return [row[at] or None for row in rows]

    return Block(
        len(rows),
        {role: column(at) for role, at in layout.roles.items()},
        lambda position: lines()[kept[position]],
        {tag: tag_column(at) for tag, at in layout.tags.items()},
        faults,
        layout.ignored,
        is_text=True,
        mapping=layout.mapping,
    )
