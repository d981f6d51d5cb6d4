"""Nearest neighbours with no array library: the signs of a vector pick candidates, and its numbers rank them."""

import heapq
import math
import operator
import struct
from collections.abc import Mapping, Sequence

Vector = Sequence[float]


def packed(vector: Vector) -> bytes:
    """At length 1, in half precision."""
    length = math.hypot(*vector) or 1
    return struct.pack(f"<{len(vector)}e", *(each / length for each in vector))


def signs(vector: Vector) -> bytes:
    return int("".join("01"[each > 0] for each in vector), 2).to_bytes(len(vector) // 8 + 1)


def candidates(query: Vector, signs_by_id: Mapping[int, int], count: int) -> list[int]:
    wanted = int.from_bytes(signs(query))
    distances = [(wanted ^ each).bit_count() for each in signs_by_id.values()]
    return [id for _, id in heapq.nsmallest(count, zip(distances, signs_by_id, strict=True))]


def similarity(query: Vector, stored: bytes) -> float:
    return sum(map(operator.mul, query, struct.unpack(f"<{len(stored) // 2}e", stored)))
