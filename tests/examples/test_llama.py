"""examples/llama on a tiny random model, against a Llama written plainly in NumPy."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ptxtool

safetensors = pytest.importorskip("safetensors.numpy")
tokenizers = pytest.importorskip("tokenizers")

WIDTH, HIDDEN, HEADS, KV_HEADS, DIM, VOCABULARY = 72, 88, 2, 1, 64, 61
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": DIM,
    "vocab_size": VOCABULARY,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "max_position_embeddings": 64,
}
LAYER = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (HEADS * DIM, WIDTH),
    "self_attn.k_proj": (KV_HEADS * DIM, WIDTH),
    "self_attn.v_proj": (KV_HEADS * DIM, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * DIM),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}
SHAPES = {"model.embed_tokens": (VOCABULARY, WIDTH), "model.norm": (WIDTH,), "lm_head": (VOCABULARY, WIDTH)}
SHAPES |= {f"model.layers.{index}.{name}": shape for index in range(2) for name, shape in LAYER.items()}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "llama")
    return importlib.import_module


@pytest.fixture(scope="module")
def tensors():
    rng = np.random.default_rng(0)
    return {
        name: (rng.standard_normal(shape) / np.sqrt(shape[1] if shape[1:] else 1)).astype(bfloat16)
        for name, shape in SHAPES.items()
    }


@pytest.fixture
def save(tmp_path, tensors):
    """A checkpoint in two shards, whose words are w0, w1 and so on."""

    def write(without=(), **settings):
        config = {key: value for key, value in (CONFIG | settings).items() if key not in without}
        (tmp_path / "config.json").write_text(json.dumps(config))
        names = [name for name in tensors if name not in without]
        for shard in (0, 1):
            part = {f"{name}.weight": tensors[name] for name in names[shard::2]}
            safetensors.save_file(part, tmp_path / f"model-{shard + 1:05}-of-00002.safetensors")
        words = tokenizers.models.WordLevel({f"w{index}": index for index in range(VOCABULARY)}, "w0")
        tokenizer = tokenizers.Tokenizer(words)
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        return str(tmp_path)

    return write


@pytest.fixture
def generate(example, monkeypatch, capsys):
    def run(folder, prompt="w3", tokens=3):
        options = ["--prompt", prompt, "--tokens", str(tokens), "--backend", "cpu"]
        monkeypatch.setattr("sys.argv", ["generate.py", folder, *options])
        return example("generate").main(), *capsys.readouterr()

    return run


def plain_logits(tensors, tokens, dtype=np.float64, head="lm_head"):
    """Of every position. As in transformers, each step's result is rounded to `dtype`."""

    def rounded(x):
        return x.astype(dtype).astype(np.float64)

    def product(x, name):
        return rounded(x @ rounded(tensors[name]).T)

    def norm(x, name):
        return rounded(
            rounded(x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5)) * rounded(tensors[name])
        )

    def split(x):
        return x.reshape(len(tokens), -1, DIM).swapaxes(0, 1)

    def turned(x):
        angles = np.tile(
            np.outer(range(len(tokens)), CONFIG["rope_theta"] ** -(np.arange(0, DIM, 2) / DIM)), 2
        )
        return rounded(
            x * np.cos(angles) + np.dstack([-x[..., DIM // 2 :], x[..., : DIM // 2]]) * np.sin(angles)
        )

    x = rounded(tensors["model.embed_tokens"][tokens])
    for at in ("model.layers.0", "model.layers.1"):
        q, k, v = (
            split(product(norm(x, f"{at}.input_layernorm"), f"{at}.self_attn.{n}_proj")) for n in "qkv"
        )
        weights = np.tril(np.exp(turned(q) @ turned(k).swapaxes(1, 2) / np.sqrt(DIM)))
        attended = rounded(rounded(weights / weights.sum(-1, keepdims=True)) @ v)
        x = rounded(x + product(np.hstack(list(attended)), f"{at}.self_attn.o_proj"))
        normed = norm(x, f"{at}.post_attention_layernorm")
        gate, up = product(normed, f"{at}.mlp.gate_proj"), product(normed, f"{at}.mlp.up_proj")
        x = rounded(x + product(rounded(gate / (1 + np.exp(-gate)) * up), f"{at}.mlp.down_proj"))
    return product(norm(x, "model.norm"), head)


def assert_as_near(logits, plain, exact):
    ours, theirs = (
        np.linalg.norm(x - exact, axis=1) / np.linalg.norm(exact, axis=1) for x in (logits, plain)
    )
    print(f"relative error of each step: {ours}, and of plain bf16: {theirs}")
    assert np.all(ours <= 2 * theirs)


def decode(model, prompt, steps):
    """The tokens that went in, and the logits of each step."""
    model.prefill(prompt)
    tokens, logits = list(prompt), []
    for _ in range(steps):
        model.step()
        tokens.append(int(model.token.numpy()[0]))
        logits.append(model.logits.numpy()[0].astype(np.float64))
    assert len(set(tokens[-steps - 1 : -1])) > 1, "with one token throughout, stale data would look right"
    return tokens[:-1], np.array(logits)


@pytest.mark.parametrize(
    "where",
    [
        {"backend": "cpu"},
        {"backend": "cpu", "chip": "sm_89"},
        pytest.param({"backend": "gpu"}, marks=pytest.mark.gpu),
    ],
    ids=["emulated H100", "emulated Ada", "gpu"],
)
def test_logits_are_as_near_as_plain_bf16(example, save, tensors, where):
    """The prompt is too long for the products of 16 rows, and the steps run into a new page."""
    checkpoint = example("checkpoint").Checkpoint(save())
    parts = checkpoint.sizes, checkpoint.weights(), checkpoint.frequencies()
    model = example("model").Llama(ptxtool.Stream(**where), *parts, capacity=40)

    tokens, logits = decode(model, list(range(30, 61)), steps=3)

    exact, plain = (plain_logits(tensors, tokens, dtype)[-3:] for dtype in (np.float64, bfloat16))
    assert_as_near(logits, plain, exact)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_each_sequence_of_a_batch_gets_its_own_logits(example, save, tensors, backend):
    checkpoint = example("checkpoint").Checkpoint(save())
    parts = checkpoint.sizes, checkpoint.weights(), checkpoint.frequencies()
    model = example("model").Llama(ptxtool.Stream(backend), *parts, capacity=20, batch=3)
    prompts = [[7, 8, 9], [2], list(range(30, 48))]

    model.prefill(*prompts)
    model.step()
    sequences = [[*prompt, int(token)] for prompt, token in zip(prompts, model.token.numpy(), strict=True)]
    model.step()

    exact, plain = (
        np.array([plain_logits(tensors, tokens, dtype)[-1] for tokens in sequences])
        for dtype in (np.float64, bfloat16)
    )
    assert_as_near(model.logits.numpy().astype(np.float64), plain, exact)


@pytest.mark.parametrize("prompt", [[2], [7, 8, 9]], ids=["one token", "three"])
def test_it_prints_the_greedy_continuation_up_to_a_stop_token(generate, save, tensors, prompt):
    tokens = list(prompt)
    for _ in range(2):
        tokens.append(int(plain_logits(tensors, tokens)[-1].argmax()))

    code, out, err = generate(save(eos_token_id=[tokens[-1]]), " ".join(f"w{t}" for t in prompt), tokens=5)

    assert (code, out.split()) == (0, [f"w{token}" for token in tokens[-2:]])
    assert "on the emulator" in err


def test_a_tied_head_is_the_embedding(generate, save, tensors):
    expected = plain_logits(tensors, [3], head="model.embed_tokens")[-1].argmax()

    code, out, _ = generate(save(without=["lm_head"], tie_word_embeddings=True), tokens=1)

    assert (code, out.split()) == (0, [f"w{expected}"])


@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_llama3_slows_only_the_slow_pairs(example, save, key):
    scaling = {
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 100,
    }
    read = example("checkpoint").Checkpoint
    plain = read(save()).frequencies()

    ratios = read(save(**{key: scaling | {"rope_type": "llama3"}})).frequencies() / plain

    blend = np.clip((100 / (2 * np.pi / plain) - 1) / 3, 0, 1)
    np.testing.assert_allclose(ratios, (1 - blend) / 8 + blend)
    assert (ratios[0], ratios[-1]) == (1, 1 / 8)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "gpt2", "without": ["hidden_size", "head_dim"]}, 'model_type is "gpt2"'),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"attention_bias": True}, "attention_bias"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"rope_scaling": {"type": "yarn"}}, 'rope_type is "yarn"'),
        ({"head_dim": None}, "head_dim is 36"),
        ({"intermediate_size": 90}, "intermediate_size"),
        ({"sliding_window": 3}, "sliding_window"),
        ({"max_position_embeddings": 3}, "max_position_embeddings"),
        ({"without": ["vocab_size"]}, "vocab_size"),
        ({"without": ["model.layers.1.mlp.up_proj"]}, "model.layers.1.mlp.up_proj"),
        ({"vocab_size": 60}, "model.embed_tokens.weight has the shape"),
    ],
)
def test_a_model_that_it_cannot_run_is_refused(generate, save, change, named):
    code, out, err = generate(save(**change))

    assert (code, out) == (2, "")
    assert named in err


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model-00001-of-00002.safetensors"])
def test_a_file_cut_short_is_refused(generate, save, file):
    path = Path(save(), file)
    path.write_bytes(path.read_bytes()[:100])

    code, out, err = generate(str(path.parent))

    assert (code, out) == (2, "")
    assert file in err


def test_an_empty_prompt_is_refused(generate, save):
    code, _, err = generate(save(), prompt="")

    assert code == 2
    assert "--prompt" in err


@pytest.mark.gpu
def test_logits_at_the_1b_sizes_are_as_near_as_transformers(example, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_key_value_heads": 8,
    }
    with torch.device("cuda"):
        config = transformers.LlamaConfig(vocab_size=128256, tie_word_embeddings=True, **sizes)
        theirs = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    theirs.save_pretrained(tmp_path)
    checkpoint = example("checkpoint").Checkpoint(str(tmp_path))
    parts = checkpoint.sizes, checkpoint.weights(), checkpoint.frequencies()
    model = example("model").Llama(ptxtool.Stream("gpu"), *parts, capacity=1040)

    tokens, logits = decode(model, np.random.default_rng(0).integers(128256, size=1020).tolist(), steps=8)

    with torch.no_grad():
        ids = torch.tensor([tokens], device="cuda")
        plain = theirs(ids).logits[0, -8:].double().cpu().numpy()
        exact = theirs.float()(ids).logits[0, -8:].double().cpu().numpy()
    assert_as_near(logits, plain, exact)
