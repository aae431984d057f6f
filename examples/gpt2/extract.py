"""Runs the public GPT-2 on some text, and saves one layer's Q, K and V for attention.yaml beside it."""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "openai-community/gpt2"
LAYERS, HEADS, DIM, CONTEXT = 12, 12, 64, 1024
TEXT = (
    "The ferry leaves the harbour at six, crosses the bay while the fog is still lifting, and reaches "
    "the island in time for breakfast, so anyone who misses it has to stand on the quay with the gulls "
    "and the fishermen and wait for the next"
)
DATA = Path(__file__).with_name("data")

Array = NDArray[np.float32]
Weights = Mapping[str, Array]


def layer_norm(x: Array, weights: Weights, name: str) -> Array:
    normed = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    return normed * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(x: Array, weights: Weights, name: str) -> Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def attend(q: Array, k: Array, v: Array) -> Array:
    scores = np.where(np.tri(q.shape[1], dtype=bool), q @ k.swapaxes(1, 2) / DIM**0.5, -np.inf)
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True) @ v


def run_model(tokens: list[int], weights: Weights) -> tuple[list[Array], int]:
    """Each layer's Q, K and V as [3, heads, tokens, dim], and the likeliest next token."""
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    layers = []
    for layer in (f"h.{number}" for number in range(LAYERS)):
        fused = linear(layer_norm(x, weights, f"{layer}.ln_1"), weights, f"{layer}.attn.c_attn")
        layers.append(fused.reshape(len(tokens), 3, HEADS, DIM).transpose(1, 2, 0, 3))
        attended = attend(*layers[-1]).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(attended, weights, f"{layer}.attn.c_proj")
        hidden = linear(layer_norm(x, weights, f"{layer}.ln_2"), weights, f"{layer}.mlp.c_fc")
        x = x + linear(gelu(hidden), weights, f"{layer}.mlp.c_proj")
    return layers, int(np.argmax(weights["wte.weight"] @ layer_norm(x[-1], weights, "ln_f")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layer", type=int, choices=range(LAYERS), default=5)
    parser.add_argument("--text", default=TEXT)
    options = parser.parse_args()

    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        tokens = tokenizer.encode(options.text).ids
        if not 1 <= len(tokens) <= CONTEXT:
            parser.error(f"--text has {len(tokens)} tokens; GPT-2 takes 1 to {CONTEXT}")
        weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    except OSError as error:
        parser.exit(2, f"cannot download {MODEL}: {error}\nCheck that huggingface.co can be reached.\n")

    layers, next_token = run_model(tokens, weights)
    DATA.mkdir(exist_ok=True)
    for name, tensor in zip("qkv", layers[options.layer], strict=True):
        np.save(DATA / f"{name}.npy", np.ascontiguousarray(tensor[None]))
    print(f"GPT-2 would go on with {tokenizer.decode([next_token])!r}.")
    print(f"Saved layer {options.layer}. Verify the kernels on it with:")
    print(f"  ptxtool run {Path(__file__).with_name('attention.yaml')} --set tokens={len(tokens)}")


if __name__ == "__main__":
    main()
