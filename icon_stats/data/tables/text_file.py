"""A file of text, plain or gzipped, in the encodings that spreadsheets write."""

import codecs
import gzip
import io
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TextIO

import charset_normalizer
import pyarrow as pa

from icon_stats._util.errors import InputError

WINDOWS = "cp1252"

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", WINDOWS]
_BLOCK, _MOST_BLOCKS = 1 << 16, 1 << 12


@dataclass(frozen=True)
class TextFile:
    """A file and its encoding. `unpacked` spares a gzipped one a second unpacking."""

    path: Path
    gzipped: bool
    encoding: str = "utf-8"
    unpacked: bytes | None = field(default=None, repr=False)

    def decoded(self, encoding: str | None) -> Self:
        """The file in this encoding, or for None in the one that fits it."""
        unpacked = None
        if encoding is None:
            sample, unpacked = self._sample()
            # The library's threshold and ranking suit prose: they garble the signs in a table.
            fits = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
            if not fits:
                raise UnicodeError
            encoding = min(fits, key=_rank).encoding
        try:
            "".encode(encoding)
        except (LookupError, TypeError):
            raise InputError(
                f"encoding must name a text encoding, such as 'cp1250', not {encoding!r}."
            ) from None
        name = codecs.lookup(encoding).name.removesuffix("-sig")
        return replace(self, encoding=name, unpacked=unpacked)

    def text(self) -> TextIO:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        file: Any = (gzip.open if self.gzipped else open)(self.path, "rb")
        return io.TextIOWrapper(file, encoding, newline="")

    def stream(self) -> Any:
        """The bytes, for Arrow."""
        if self.unpacked:
            return pa.BufferReader(self.unpacked)
        return pa.input_stream(str(self.path), "gzip" if self.gzipped else None)

    def extent(self) -> tuple[float, float]:
        """A gzipped file's bytes and lines once unpacked, to judge by its start."""
        with self.path.open("rb") as file:
            start = file.read(2 * _BLOCK)
        size = lines = 0
        with suppress(EOFError, gzip.BadGzipFile), gzip.open(io.BytesIO(start)) as part:
            while block := part.read(_BLOCK):
                size, lines = size + len(block), lines + block.count(b"\n")
        scale = self.path.stat().st_size / len(start)
        return scale * size, scale * lines

    def _sample(self) -> tuple[bytes, bytes | None]:
        """The first block that is more than ASCII, since the only accent may come late."""
        passed = io.BytesIO()
        with self.stream() as file:
            for _ in range(_MOST_BLOCKS):
                if not (block := file.read(_BLOCK)):
                    return b"", passed.getvalue()
                if not block.isascii() or b"\0" in block:
                    break
                passed.write(block * self.gzipped)
            # A character must not be cut in two.
            while not block[-2:].isascii() and len(block) < 2 * _BLOCK and (more := file.read(4)):
                block += more
        return block, None


def _rank(fit: Any) -> tuple[bool, int, int]:
    """Any table has digits, delimiters and line ends, and fewer null characters than lines."""
    plain = str(fit).encode("ascii", "ignore")
    return plain.count(b"\0") > plain.count(b"\n"), -len(plain), _ENCODINGS.index(fit.encoding)
