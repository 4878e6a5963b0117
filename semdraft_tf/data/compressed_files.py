"""The bytes of a file, decompressed if its suffix names a compression format."""

import importlib
from collections.abc import Iterator
from pathlib import Path

CHUNK_BYTES = 2**16
MAX_EXPANSION_RATIO = 200
EXPANSION_EXEMPT_BYTES = 64_000_000
"""Up to this decompressed size, `MAX_EXPANSION_RATIO` does not apply."""

_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zstd": "zstd"}


def remove_compression_suffix(path: str | Path) -> str:
    suffix = Path(path).suffix
    return str(path).removesuffix(suffix if suffix.lower() in _MODULES else "")


def check_expansion(compressed_size: int, decompressed_size: int) -> None:
    """Raise `OSError` for sizes, in bytes, whose ratio natural text does not reach."""
    if decompressed_size > max(EXPANSION_EXEMPT_BYTES, MAX_EXPANSION_RATIO * compressed_size):
        raise OSError(
            f"it expands to over {EXPANSION_EXEMPT_BYTES:,} bytes, "
            f"and past the limit of {MAX_EXPANSION_RATIO} times its compressed size"
        )


def decompress_file(path: str | Path) -> Iterator[bytes]:
    """Yield the content in chunks. Raises `OSError` if it cannot be read or decompressed."""
    with Path(path).open("rb") as file:
        if not (module_name := _MODULES.get(Path(path).suffix.lower())):
            yield from iter(lambda: file.read1(CHUNK_BYTES), b"")
            return
        decompressed_size = 0
        try:
            with importlib.import_module(f"compression.{module_name}").open(file) as stream:
                while chunk := stream.read(CHUNK_BYTES):
                    decompressed_size += len(chunk)
                    check_expansion(file.tell(), decompressed_size)
                    yield chunk
        except Exception as error:  # The four modules' exceptions share no other base class.
            raise OSError(str(error)) from None
