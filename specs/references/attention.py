"""Attention in f64, and the same in the kernel's own dtype as the yardstick for its error."""

import ml_dtypes
import numpy as np

STORAGE = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32}


def attention(q, k, v, scale, causal, sample):
    return _attend(q, k, v, scale, causal, sample, _exact, _exact)


def attention_and_counter(q, k, v, scale, causal, sample):
    """The persistent kernel must also leave its tile counter ready for the next launch."""
    return attention(q, k, v, scale, causal, sample) | {"counter": np.zeros(1, np.uint32)}


def plain_attention(q, k, v, scale, causal, dtype, gain, climb, sample):
    """Two matrix products and a softmax, each of which stores its result in `dtype`.

    Scores in the hundreds lose so much in 16 bits that zeros would do as well, so those stay exact.
    """

    def stored(x):
        return x.astype(STORAGE[dtype]).astype(np.float64)

    return _attend(q, k, v, scale, causal, sample, _exact if gain > 1 or climb else stored, stored)


def _exact(x):
    return x


def _attend(q, k, v, scale, causal, sample, rounded_scores, rounded):
    _, heads, queries, _ = q.shape
    _, kv_heads, keys, value_dim = v.shape
    chosen = sequence, head, row = sample.indices(q.shape[:3])
    kv_plane = sequence * kv_heads + head // (heads // kv_heads)
    last_key = row + keys - queries if causal else np.full_like(row, keys - 1)

    out = np.empty((len(row), value_dim))
    for plane in np.unique(kv_plane):
        mine, source = kv_plane == plane, divmod(int(plane), kv_heads)
        scores = rounded_scores(q[sequence[mine], head[mine], row[mine]] @ k[source].T * scale)
        seen = np.arange(keys) <= last_key[mine, None]
        out[mine] = rounded(_softmax(scores, seen)) @ v[source]
    return {"out": sample.at(chosen, rounded(out))}


def _softmax(scores, seen):
    """Over the entries that are seen; a row with none gives zeros."""
    top = scores.max(axis=-1, keepdims=True, where=seen, initial=-np.inf)
    weights = np.exp(scores - top, where=seen, out=np.zeros_like(scores))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)
