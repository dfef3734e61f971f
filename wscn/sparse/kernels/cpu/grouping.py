"""Grouping points by voxel key. Points outnumber voxels, so they are hashed and only the voxels sorted."""

import numpy as np

from wscn.sparse.kernels.cpu.launch import compiled

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def unique(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, rows = _number_by_first_sight(keys)
    order = np.argsort(distinct)
    _renumber(rows, order)
    return distinct[order], rows


@compiled
def _find_slot(slots: np.ndarray, bits: int, distinct: np.ndarray, key: int) -> np.uint64:
    slot = (np.uint64(key) * _GOLDEN_RATIO) >> np.uint64(64 - bits)
    while slots[slot] >= 0 and distinct[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@compiled
def _number_by_first_sight(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, rows = np.empty_like(keys), np.empty_like(keys)
    count, done, bits = 0, 0, 15
    while done < len(keys):  # the table grows with the voxels, so that it stays in cache while it can
        bits += 2
        slots = np.full(1 << bits, -1, np.int32)
        for row in range(count):
            slots[_find_slot(slots, bits, distinct, distinct[row])] = row
        while done < len(keys) and 3 * count < len(slots):
            slot = _find_slot(slots, bits, distinct, keys[done])
            if slots[slot] < 0:
                slots[slot], distinct[count] = count, keys[done]
                count += 1
            rows[done] = slots[slot]
            done += 1
    return distinct[:count], rows


@compiled
def _renumber(rows: np.ndarray, order: np.ndarray) -> None:
    rank = np.empty_like(order)
    for position in range(len(order)):
        rank[order[position]] = position
    for point in range(len(rows)):
        rows[point] = rank[rows[point]]


@compiled
def sum_by_row(values: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    for point in range(len(rows)):
        row = np.uint64(rows[point])
        for channel in range(values.shape[1]):
            sums[row, channel] += values[point, channel]
