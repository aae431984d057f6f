"""A step of decoding in f64, and the same with every stage stored in bf16 as the yardstick for its error."""

import ml_dtypes
import numpy as np


def decode_step(
    q, k, v, gate, q_weight, k_weight, k_cache, v_cache, block_table, lengths, eps, scale, sample
):
    q, k = _rmsnorm(q[:], q_weight[:], eps), _rmsnorm(k[:], k_weight[:], eps)
    pages, rows = _places(block_table[:], np.arange(len(q)), lengths[:] - 1, k_cache)
    return {
        "out": _gated_attention(q, k, v, gate, k_cache, v_cache, block_table, lengths, scale, lambda x: x),
        "k_cache": sample.updated((pages, slice(None), rows), k),
        "v_cache": sample.updated((pages, slice(None), rows), v[:]),
    }


def plain_decode_step(q, k, v, gate, q_weight, k_weight, k_cache, v_cache, block_table, lengths, eps, scale):
    q, k = _bf16(_rmsnorm(q, q_weight, eps)), _bf16(_rmsnorm(k, k_weight, eps))
    return {"out": _gated_attention(q, k, v, gate, k_cache, v_cache, block_table, lengths, scale, _bf16)}


def _gated_attention(q, k, v, gate, k_cache, v_cache, block_table, lengths, scale, stored):
    _, kv_heads, _, dim = k_cache.shape
    attended = np.empty(q.shape)
    for sequence, length in enumerate(lengths[:]):
        pages, rows = _places(block_table, sequence, np.arange(length - 1), k_cache)
        keys, values = (
            np.concatenate([cache[pages, :, rows], new[sequence][None]]).swapaxes(0, 1)
            for cache, new in ((k_cache, k), (v_cache, v))
        )
        scores = stored(q[sequence].reshape(kv_heads, -1, dim) @ keys.swapaxes(1, 2) * scale)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        weights = stored(weights / weights.sum(axis=-1, keepdims=True))
        attended[sequence] = (weights @ values).reshape(-1, dim)
    return gate[:] / (1 + np.exp(-gate[:])) * stored(attended)


def _places(block_table, sequence, token, cache):
    page, row = np.divmod(token, cache.shape[2])
    return block_table[sequence, page], row


def _rmsnorm(x, weight, eps):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * weight


def _bf16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)
