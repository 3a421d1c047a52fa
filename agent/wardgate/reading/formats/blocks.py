"""Cutting a text file into blocks of whole rows, which can be parsed side by side."""

import os
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, TypeVar

import numpy as np

T = TypeVar("T")
THREADS = min(os.cpu_count() or 1, 4)


def whole_rows(block: bytes, separator: str, quoted: bool) -> int:
    """How many of its first bytes surely are whole rows. It is 0 where a quotation mark stands inside a cell."""
    if not quoted or b'"' not in block:
        return block.rfind(b"\n") + 1
    data = np.frombuffer(block, np.uint8)
    quotes, ends = np.flatnonzero(data == ord('"')), np.flatnonzero(data == ord("\n"))
    opening = quotes[::2]
    if not np.isin(
        data[opening[opening > 3 * block.startswith(BOM_UTF8)] - 1], list(f'{separator}\r\n"'.encode())
    ).all():
        return 0
    return int(ends[np.searchsorted(quotes, ends) % 2 == 0].max(initial=-1)) + 1


def parsed_blocks(
    file: IO[bytes], size: int, cut: Callable[[bytes], int], parse: Callable[[memoryview, bool], T]
) -> Iterator[tuple[T, int]]:
    """Each block as parsed, in order, with the offset of its end. It stops at the file's last, or one it cannot cut.

    `parse` is told whether its block is the first.
    """
    waiting: deque[tuple[Future[T], int]] = deque()
    with ThreadPoolExecutor(THREADS) as threads:
        start = 0
        while len(block := file.read(size)) == size and (length := cut(block)):
            waiting.append((threads.submit(parse, memoryview(block)[:length], start == 0), start + length))
            start = file.seek(start + length)
            if len(waiting) > THREADS:
                future, end = waiting.popleft()
                yield future.result(), end
        for future, end in waiting:
            yield future.result(), end
