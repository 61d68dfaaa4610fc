"""Sums and quantiles of values by group, vectorised. A group of -1 is left out."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Flags, Ints

_VALUE_BITS = 44  # nearly five hours in nanoseconds, and half a million groups in the other bits


def sums(group: Ints, values: Ints | Flags | None, groups: int) -> Ints:
    """The sum of the values in each of `groups` groups, as integers. With None, their count."""
    return np.bincount(group + 1, values, minlength=groups + 1)[1:].astype(np.int64)


def quantiles(group: Ints, values: Ints, groups: int, shares: Sequence[float]) -> Ints:
    """Groups × shares, interpolated; 0 for an empty group."""
    sizes = sums(group, None, groups)
    if not sizes.any():
        return np.zeros((groups, len(shares)), np.int64)
    # One sort of packed keys is ten times faster than sorting by two keys.
    coarser = max(0, int(values.max()).bit_length() - _VALUE_BITS)
    keys = group.astype(np.int64) << _VALUE_BITS
    keys |= values >> coarser
    keys.sort()
    firsts = np.cumsum(sizes) - sizes + (len(keys) - sizes.sum())
    at = firsts[:, None] + np.asarray(shares) * np.maximum(sizes - 1, 0)[:, None]
    at = np.minimum(at, len(keys) - 1)
    low, high = (keys[f(at).astype(int)] % (1 << _VALUE_BITS) for f in (np.floor, np.ceil))
    between = (low + (high - low) * (at % 1)).round().astype(np.int64) << coarser
    return np.where(sizes[:, None] > 0, between, 0)


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's place among them."""
    if not len(keys):
        return keys.astype(np.int64), keys.astype(np.int64)
    low = int(keys.min())
    if (high := int(keys.max())) == low:  # one process, thread or device: the usual case
        return np.array([low]), np.zeros(len(keys), np.int64)
    if high - low > 4 * len(keys) + 1024:
        distinct = np.sort(np.unique_values(keys)).astype(np.int64)
        return distinct, np.searchsorted(distinct, keys)
    present = np.bincount(keys - low) > 0  # needs no sort
    return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[keys - low]
