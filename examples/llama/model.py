"""A Llama for 1 to 16 sequences, in which ptxtool's kernels do all the arithmetic."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from ml_dtypes import bfloat16

from ptxtool import DeviceArray, Stream, ops

PAGE = 16  # tokens
MOST_SEQUENCES = 16  # the rows that the fused products take
Array = TypeVar("Array")


class Sizes(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    dim: int
    vocabulary: int
    eps: float = 1e-5


class Layer(NamedTuple, Generic[Array]):
    attention_norm: Array
    qkv: Array  # the three matrices, stacked
    project: Array
    mlp_norm: Array
    gate_up: Array
    down: Array


class Weights(NamedTuple):
    embedding: np.ndarray
    layers: Iterable[Layer[np.ndarray]]
    norm: np.ndarray
    head: np.ndarray | None  # None where it is the embedding


class Llama:
    """Call `prefill` once. Each `step()` then replaces `token` and `logits` with each sequence's next."""

    def __init__(
        self,
        stream: Stream,
        sizes: Sizes,
        weights: Weights,
        frequencies: np.ndarray,
        capacity: int,  # tokens in each sequence
        batch: int = 1,
    ) -> None:
        self.stream, self.sizes = stream, sizes
        self.embedding, self.norm = self._constant(weights.embedding), self._constant(weights.norm)
        self.head = self.embedding if weights.head is None else self._constant(weights.head)
        self.layers = [Layer(*map(self._constant, layer)) for layer in weights.layers]
        angles = np.outer(np.arange(capacity), frequencies)
        self.angles = self._constant(np.stack([np.cos(angles), np.sin(angles)], axis=-1).astype(np.float32))

        # A server hands out whichever pages are free. Here they are shuffled, to show that any order serves.
        self.pages = np.random.default_rng(0).permutation(batch * -(-capacity // PAGE)).reshape(batch, -1)
        self.block_table = self._integers(self.pages)
        cache = (self.pages.size, sizes.kv_heads, PAGE, sizes.dim)
        self.caches = [(stream.zeros(cache, bfloat16), stream.zeros(cache, bfloat16)) for _ in self.layers]

        self.length, self.token = self._integers([0] * batch), self._integers([0] * batch)
        self.logits = stream.empty((batch, sizes.vocabulary), bfloat16)
        self.step = stream.capture(self._decode)

    def prefill(self, *prompts: Sequence[int], progress: Callable[[Any], Iterable[Any]] = iter) -> None:
        """Caches all of each prompt but its last token, which the first step takes."""
        known = [token for prompt in prompts for token in prompt[:-1]]
        lengths = [len(prompt) - 1 for prompt in prompts]
        self.token.set([prompt[-1] for prompt in prompts])
        self.length.set(lengths)
        if not known:
            return
        count, heads, kv_heads, eps = len(known), self.sizes.heads, self.sizes.kv_heads, self.sizes.eps
        owners = np.repeat(np.arange(len(prompts)), lengths)
        places = np.concatenate([np.arange(length) for length in lengths])
        positions, starts = self._integers(places), self._integers(np.cumsum([0, *lengths]))
        slots = self._integers(self.pages[owners, places // PAGE] * PAGE + places % PAGE)

        update = ops.embedding(self._integers(known), self.embedding)
        x = self.stream.zeros(update.shape, bfloat16)
        for layer, cache in zip(progress(self.layers), self.caches, strict=True):
            normed = ops.add_rmsnorm(update, x, layer.attention_norm, eps=eps)
            qkv = ops.linear(normed, layer.qkv).reshape(count, -1, self.sizes.dim)
            ops.rope(qkv[:, :-kv_heads], self.angles, positions)
            ops.kv_scatter(qkv[:, heads:-kv_heads], qkv[:, -kv_heads:], *cache, slots)
            attended = ops.paged_attention(
                qkv[:, :heads],
                *cache,
                self.block_table,
                self.length,
                cu_seqlens_q=starts,
                max_seqlen_q=max(lengths),
            )
            normed = ops.add_rmsnorm(
                ops.linear(attended.reshape(count, -1), layer.project), x, layer.mlp_norm, eps=eps
            )
            gate_up = ops.linear(normed, layer.gate_up)
            gated = ops.silu_mul(gate_up[:, : self.sizes.hidden], gate_up[:, self.sizes.hidden :])
            update = ops.linear(gated, layer.down)

    def _decode(self) -> None:
        """Five launches a layer. A chained one loads its weights while those before it are still running."""
        eps = self.sizes.eps
        position, slot = ops.advance(self.length, self.block_table, page=PAGE)
        x = ops.embedding(self.token, self.embedding)  # not chained: what follows reads the position early
        for layer, cache in zip(self.layers, self.caches, strict=True):
            q = ops.linear_rope(
                x, layer.attention_norm, layer.qkv, self.angles, position, slot, *cache, eps=eps, chained=True
            )
            attended = ops.step_attention(q, *cache, self.block_table, self.length, chained=True)
            ops.linear_residual(attended.reshape(x.shape[0], -1), layer.project, x, out=x, chained=True)
            gated = ops.linear_silu(x, layer.mlp_norm, layer.gate_up, eps=eps, chained=True)
            ops.linear_residual(gated, layer.down, x, out=x, chained=True)
        ops.linear_argmax(
            x, self.norm, self.head, index=self.token, logits=self.logits, eps=eps, chained=True
        )

    def _constant(self, array: np.ndarray) -> DeviceArray:
        array.flags.writeable = False  # so the emulator needs no copy
        return self.stream.array(array)

    def _integers(self, values: Iterable[object]) -> DeviceArray:
        return self.stream.array(np.array(values, np.int32))
