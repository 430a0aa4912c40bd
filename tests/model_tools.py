"""A text model so small that tests can work out its embeddings: a table with a vector for each word."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

CLASSES = np.array(["ant", "bee", "cat"])
WORDS = ["?", *(f"{name}{k}" for name in CLASSES for k in range(20))]


def word_vectors(seed=0):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal((len(WORDS), 8)) + 3 * np.eye(8)[[3, *np.repeat(range(3), 20)]]).astype(np.float32)


def write_model(folder, seed=0, steps=("Transformer", "Pooling"), pooling=None, own=None, whole=None):
    """In the layout of sentence-transformers. The last three are the contents of its files of settings."""
    folder = Path(folder)
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({word: k for k, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=3)  # as real files have, though the model's own length is another
    tokenizer.enable_truncation(3)
    tokenizer.save(str(folder / "tokenizer.json"))
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["text", "token"])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, ["text", "token", 8])],
        [numpy_helper.from_array(word_vectors(seed), "table")],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)]), folder / "model.onnx"
    )
    settings = {
        "config.json": {"max_position_embeddings": 64},
        "modules.json": [
            {"type": f"sentence_transformers.models.{s}", "path": f"{k}_{s}"} for k, s in enumerate(steps)
        ],
        "1_Pooling/config.json": pooling or {"pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": own or {},
        "config_sentence_transformers.json": whole or {},
    }
    for name, content in settings.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def token_vectors(text):
    return word_vectors()[[WORDS.index(word) for word in text.split()]]


def noisy_texts(rows=240, seed=0):
    """Texts, their labels, of which a fifth are wrong, and the true ones."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=rows)
    labels = np.where(rng.random(rows) < 0.2, (truth + rng.integers(1, 3, rows)) % 3, truth)
    texts = [" ".join(f"{name}{k}" for k in rng.integers(20, size=rng.integers(4, 9))) for name in CLASSES[truth]]
    return texts, CLASSES[labels], CLASSES[truth]


def embeddings_of(*source, **options):
    """What a command takes as its features."""
    import h5py

    import spr_cli

    spr_cli.corrupt(*source, rate=0, out="embedded.h5", **options)
    with h5py.File("embedded.h5") as file:
        return file["features"][:]
