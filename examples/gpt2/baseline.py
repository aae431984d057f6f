"""Causal attention in plain f32 arithmetic: real scores are large, and this shows what error that costs."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


def f32_attention(q: Array, k: Array, v: Array, scale: float) -> dict[str, Array]:
    q, k, v = (tensor.astype(np.float32) for tensor in (q, k, v))
    scores = np.where(np.tri(q.shape[2], dtype=bool), q @ k.swapaxes(2, 3) * scale, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return {"out": weights / weights.sum(axis=-1, keepdims=True) @ v}
