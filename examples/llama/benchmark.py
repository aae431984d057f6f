"""Times one step of decoding on a GPU, with random weights of two Llamas' sizes."""

import argparse
import json
import statistics
import sys
import time

import numpy as np
from ml_dtypes import bfloat16

import ptxtool
from model import MOST_SEQUENCES, Layer, Llama, Sizes, Weights

MODELS = {
    "llama_1b": Sizes(layers=16, width=2048, hidden=8192, heads=32, kv_heads=8, dim=64, vocabulary=128256),
    "llama_8b": Sizes(layers=32, width=4096, hidden=14336, heads=32, kv_heads=8, dim=128, vocabulary=128256),
}
BURSTS, BURST_TOKENS = 7, 20


def random_weights(sizes: Sizes) -> Weights:
    """Every matrix is cut from one run of random numbers, since drawing billions would take minutes."""
    rng = np.random.default_rng(0)
    numbers = (rng.standard_normal(10_000_019, np.float32) * sizes.width**-0.5).astype(bfloat16)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return np.resize(np.roll(numbers, rng.integers(len(numbers))), (rows, columns))

    norm = rng.standard_normal(sizes.width).astype(bfloat16)
    qkv = matrix((sizes.heads + 2 * sizes.kv_heads) * sizes.dim, sizes.width)
    project = matrix(sizes.width, sizes.heads * sizes.dim)
    layer = Layer(
        norm, qkv, project, norm, matrix(2 * sizes.hidden, sizes.width), matrix(sizes.width, sizes.hidden)
    )
    return Weights(
        matrix(sizes.vocabulary, sizes.width), [layer] * sizes.layers, norm, None
    )  # each gets its own copy


def token_us(sizes: Sizes, context: int, batch: int = 1) -> float:
    """The median over bursts of graph replays, each token feeding the next, that end at `context` tokens."""
    stream = ptxtool.Stream("gpu")
    frequencies = 500000.0 ** -(np.arange(0, sizes.dim, 2) / sizes.dim)
    model = Llama(stream, sizes, random_weights(sizes), frequencies, context, batch)
    model.prefill(*np.random.default_rng(0).integers(sizes.vocabulary, size=(batch, context)).tolist())
    times = []
    for _ in range(BURSTS):
        model.length.set(context - BURST_TOKENS)
        stream.synchronize()
        start = time.perf_counter()
        for _ in range(BURST_TOKENS):
            model.step()
        stream.synchronize()
        times.append((time.perf_counter() - start) * 1e6 / BURST_TOKENS)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print microseconds by model, as JSON")
    parser.add_argument("--context", type=int, default=1024, help="tokens in the cache (default: 1024)")
    parser.add_argument("--batch", type=int, default=1, help="sequences decoded together (default: 1)")
    arguments = parser.parse_args()
    if not 1 <= arguments.batch <= MOST_SEQUENCES:
        parser.error(f"--batch must be 1 to {MOST_SEQUENCES}")
    if arguments.context < BURST_TOKENS:
        parser.error(f"--context must be {BURST_TOKENS} or more")
    try:
        times = {
            name: round(token_us(sizes, arguments.context, arguments.batch), 1)
            for name, sizes in MODELS.items()
        }
    except ptxtool.DiagnosticError as error:
        print(f"Cannot time a token: {error.diagnostics[0].message}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps(times))
    else:
        for name, us in times.items():
            print(f"{name}  {us:7.1f} µs a step  {1e6 * arguments.batch / us:5.0f} tokens/s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
