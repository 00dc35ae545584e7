"""Keeps samples and batches apart in the memory pool of TensorFlow's oneDNN builds.

That pool grows by regions, each twice the last or else large enough for the request, and gives none
back. A first batch makes it leap over the sizes that would have suited samples. Samples then cut
into the buffers of freed batches, the next batch needs a new one, and the pool ends up two or
three batches larger than its contents.
"""

import tensorflow as tf

_MOST_SAMPLES = 32


def make_room(sample_bytes: int, batch_size: int) -> None:
    """Grows the pool by regions that hold samples but no batch. Unwritten, they cost nothing."""
    with tf.init_scope(), tf.device("CPU:0"):
        held = [
            tf.raw_ops.Empty(shape=[sample_bytes // 8], dtype=tf.int64, init=False)
            for _ in range(min(batch_size, _MOST_SAMPLES))
        ]
    held.clear()
