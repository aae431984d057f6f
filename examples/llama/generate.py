"""Prints a model's greedy continuation of a prompt."""

import argparse
import sys
from functools import partial
from typing import Literal

from tqdm import tqdm

import ptxtool
from checkpoint import Checkpoint
from model import Llama


def generate(name: str, text: str, count: int, backend: Literal["auto", "gpu", "cpu"]) -> str:
    checkpoint = Checkpoint(name)
    tokenizer = checkpoint.tokenizer()
    tokens = tokenizer.encode(text).ids
    if not tokens:
        raise ValueError("the prompt has no token: give --prompt some text")
    checkpoint.check_length(len(tokens) + count)
    prompt = tokenizer.decode(tokens)

    stream = ptxtool.Stream(backend)
    where = "the emulator" if stream.backend == "cpu" else "the GPU"
    print(f"Reading a prompt of {len(tokens)} tokens on {where}.", file=sys.stderr)
    model = Llama(
        stream, checkpoint.sizes, checkpoint.weights(), checkpoint.frequencies(), len(tokens) + count
    )
    model.prefill(tokens, progress=partial(tqdm, desc="Prefill", unit="layer"))
    with tqdm(range(count), desc="Decode", unit="token") as steps:
        for _ in steps:
            model.step()
            tokens.append(int(model.token.numpy()[0]))
            if tokens[-1] in checkpoint.stop_tokens:
                break
    return tokenizer.decode(tokens).removeprefix(prompt)  # alone, a first word would lose its space


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hugging Face name, or a folder")
    parser.add_argument("--prompt", required=True, help="taken as it is, with no chat template")
    parser.add_argument("--tokens", type=int, default=20, help="the most to generate (default: 20)")
    parser.add_argument("--backend", choices=["auto", "gpu", "cpu"], default="auto")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be 1 or more")
    try:
        print(generate(arguments.model, arguments.prompt, arguments.tokens, arguments.backend))
    except KeyboardInterrupt:
        return 130
    except KeyError as error:
        print(f"Cannot run {arguments.model}: its config.json has no {error}.", file=sys.stderr)
        return 2
    except (OSError, ValueError, ptxtool.DiagnosticError) as error:
        print(f"Cannot run {arguments.model}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
