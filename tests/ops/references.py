"""The ops written out element by element in NumPy."""

import math

import numpy as np


def numbered(shape, dtype=np.float32):
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def batch_to_space(x, block, crops):
    batch = len(x) // math.prod(block)
    grown = [size * step for size, step in zip(x.shape[1:], block, strict=False)]
    y = np.zeros([batch, *grown, *x.shape[len(block) + 1 :]], x.dtype)
    for index, offsets in enumerate(np.ndindex(*block)):
        places = [slice(start, None, step) for start, step in zip(offsets, block, strict=True)]
        y[(slice(None), *places)] = x[index * batch : (index + 1) * batch]
    kept = [slice(start, size - end) for size, (start, end) in zip(grown, crops, strict=True)]
    return y[(slice(None), *kept)]


def space_to_batch(x, block, paddings):
    padded = np.pad(x, [(0, 0), *paddings] + [(0, 0)] * (x.ndim - len(block) - 1))
    return np.concatenate(
        [
            padded[(slice(None), *map(slice, offsets, [None] * len(block), block))]
            for offsets in np.ndindex(*block)
        ]
    )


CLIP_INFO = [[600, 800, 1], [600, 800, 1.5], [21, 41, 2], [30, 30, 1], [1, 1, 4], [9, 9, 1]]
CLIP_BOXES = [
    [[-3, 2.5, 900, 700]],
    [[10, 20, 700, 450]],
    [[0, 0, 100, 100]],
    [[50, 40, 10, -5]],
    [[1, 2, 3, 4]],
    [[np.nan, -np.inf, np.inf, 3]],
]
CLIPPED = [
    [[0, 2.5, 799, 599]],
    [[10, 20, 532, 399]],
    [[0, 0, 20, 10]],
    [[29, 29, 10, 0]],
    [[0, 0, 0, 0]],
    [[np.nan, 0, 8, 3]],
]
