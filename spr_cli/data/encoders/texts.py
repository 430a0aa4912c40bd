"""Texts, embedded as sentence-transformers would: with the model's own length, prompt, pooling and normalising."""

import heapq
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.encoders.embedding import MODELS, Content
from spr_cli.data.encoders.models import SAFETENSORS, Model, require
from spr_cli.data.formats.container import Entry
from spr_cli.data.shown import column_blocks

BLOCK_ROWS = 4096
BATCH_TOKENS = 256  # enough for a fast product, and few enough to stay in a core's cache
TOKEN_CHARACTERS = 256  # of a very long text, only so many for each token are worth cutting into tokens
SAMPLE_TEXTS = 200
MANY_LONG, MANY_FOREIGN = 0.25, 0.02  # of the sample
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ONNX = ("onnx/model.onnx", "model.onnx")
# The same weights, for a mirror of the hub that leaves out the model's own ONNX file.
EXPORTS = {MODELS["text"]: "Xenova/all-MiniLM-L6-v2"}
# By the name that newer files use, with the switch of older ones. The axes are text, token and feature.
POOLINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "cls": ("cls_token", lambda x: x[:, 0]),
    "max": ("max_tokens", lambda x: x.max(axis=1)),
    "mean": ("mean_tokens", lambda x: x.mean(axis=1)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda x: x.sum(axis=1) / x.shape[1] ** 0.5),
    "weightedmean": ("weightedmean_tokens", lambda x: np.average(x, 1, np.arange(1, x.shape[1] + 1))),
    "lasttoken": ("lasttoken", lambda x: x[:, -1]),
}
UNREAD = ("model_args", "tokenizer_args", "config_args", "model_kwargs", "processor_kwargs", "processing_kwargs")


class TextEncoder:
    def __init__(self, name: str, runner: Runner) -> None:
        require("text", "Embedding texts", "onnxruntime", "tokenizers", "huggingface_hub", "platformdirs")
        model = self._model = Model(name, runner.progress)
        self._runner, self._sample = runner, list[bytes]()
        with model.blamed():
            self._read_settings(model)
            home = Model(EXPORTS[name], runner.progress) if name in EXPORTS and not model.find(ONNX) else model
            graph = next((file for file in ONNX if home.find([file])), None)
            if not (weights := home.find([f"{graph}*"] if graph else SAFETENSORS)):
                raise model.refusal("it has neither model.onnx nor model.safetensors, and pickles are never loaded")
            if not graph:
                require("images", f"{name} has no ONNX file, so it", "torch", "transformers")
            home.fetch(weights)
            self._graph = home.folder / graph if graph else None
            self.digest = model.digest("text", home.digest() if home is not model else "")

    def _read_settings(self, model: Model) -> None:
        """A plain transformer has none. It gets the mean of its tokens."""
        modules = model.settings("modules.json")
        steps = [module["type"].rpartition(".")[2] for module in modules]
        if steps not in ([], ["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
            raise model.refusal(
                f"its steps are {', '.join(steps)}, and only Transformer, Pooling and Normalize are run"
            )
        if not model.find(["tokenizer.json"]):
            raise model.refusal("it has no tokenizer.json")
        model.fetch(["tokenizer.json"])
        own = model.settings(next(iter(model.find(["sentence_*_config.json"])), ""))
        whole, tokens = model.settings("config_sentence_transformers.json"), model.settings("tokenizer_config.json")
        pooling = model.settings(f"{modules[1]['path']}/config.json") if modules else {}
        if modules and not pooling:
            raise model.refusal(f"it lacks {modules[1]['path']}/config.json")
        self._prompt = whole.get("prompts", {}).get(whole.get("default_prompt_name")) or ""
        unread = [key for key in UNREAD if own.get(key)]
        unread += ["include_prompt"] * bool(self._prompt and not pooling.get("include_prompt", True))
        unread += ["transformer_task"] * (own.get("transformer_task", "feature-extraction") != "feature-extraction")
        switched = [mode for mode, (switch, _) in POOLINGS.items() if pooling.get(f"pooling_mode_{switch}")]
        modes = pooling.get("pooling_mode") or switched or "mean"
        self._modes = [modes] if isinstance(modes, str) else modes
        if unread := [*unread, *(mode for mode in self._modes if mode not in POOLINGS)]:
            raise model.refusal(f"its setting {unread[0]} is not supported")
        limits = tokens.get("model_max_length"), model.settings("config.json").get("max_position_embeddings")
        self._length = own.get("max_seq_length") or min((n for n in limits if n and 0 < n < 1e9), default=512)
        self._side, self._lower = tokens.get("truncation_side", "right"), own.get("do_lower_case")
        self._normalise, self._width = "Normalize" in steps, whole.get("truncate_dim")

    def read(self, entry: Entry, folder: Path) -> Iterator[list[Content]]:
        most = self._length * TOKEN_CHARACTERS
        kept = slice(most) if self._side == "right" else slice(-most, None)
        for block in column_blocks(entry, BLOCK_ROWS):
            contents = [
                Content(b"", "bytes, and no text") if data else Content(text.strip()[kept].encode(errors="replace"))
                for text, data in block
            ]
            filled = {*self._sample, *(each.data for each in contents if each.data)}
            self._sample = heapq.nsmallest(SAMPLE_TEXTS, filled, key=zlib.crc32)  # as good as random, in any order
            yield contents

    def warnings(self) -> list[Message]:
        """Texts that differ only where the model cannot see would pass for copies, or for wrongly labelled."""
        texts, found = [each.decode() for each in self._sample], []
        with self._model.blamed():
            starts = (self._prompt + text[: 16 * self._length] for text in texts)
            share = np.mean([bool(self._tokenizer.encode(start).overflowing) for start in starts])
        if share >= MANY_LONG:
            text = (
                "About {share:.0%} of the texts are longer than the {tokens:,} tokens that the model reads, and the "
                "rest is cut off. Remove any boilerplate, or choose a {option.model} that reads more."
            )
            found.append(Message("texts_cut", text, share=float(share), tokens=self._length))
        if self._model.name == MODELS["text"] and (share := np.mean(list(map(_is_foreign, texts)))) >= MANY_FOREIGN:
            text = (
                "About {share:.0%} of the texts are not in the Latin alphabet, and the default model reads only "
                "English. Try {option.model:{name}}."
            )
            found.append(Message("texts_not_english", text, share=float(share), name=MULTILINGUAL))
        return found

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self._model.folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self._length, direction=self._side)
        return tokenizer

    @cached_property
    def _network(self) -> Callable[[dict[str, Any]], Any]:
        if self._graph is None:
            from spr_cli.data.encoders.pytorch import Network

            return Network(self._model, self._runner.jobs).of_tokens
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each core takes a batch of its own, and so waits for no other
        options.log_severity_level = 4  # errors are raised anyway
        session = onnxruntime.InferenceSession(str(self._graph), options, ["CPUExecutionProvider"])
        wanted, output = [each.name for each in session.get_inputs()], session.get_outputs()[0].name

        def run(inputs: dict[str, Any]) -> Any:
            ids = inputs["input_ids"]
            inputs |= {"token_type_ids": 0 * ids, "position_ids": np.indices(ids.shape, np.int64)[1]}
            return session.run([output], {name: inputs[name] for name in wanted if name in inputs})[0]

        return run

    def embed(self, contents: Sequence[bytes]) -> Iterator[tuple[int, Floats | str]]:
        """Texts of one length go together, so that no time is spent on padding."""
        with self._model.blamed():
            tokenizer, network = self._tokenizer, self._network
            texts = (self._prompt + content.decode() for content in contents)
            tokens = [tokenizer.encode(text.lower() if self._lower else text).ids for text in texts]
            batches = []
            order = sorted(range(len(tokens)), key=lambda place: len(tokens[place]))
            for length, group in itertools.groupby(order, lambda place: len(tokens[place])):
                places, step = list(group), max(BATCH_TOKENS // max(length, 1), 1)
                batches += [places[start : start + step] for start in range(0, len(places), step)]

            def run(places: list[int]) -> Any:
                ids = np.array([tokens[place] for place in places], np.int64)
                if not ids.size:
                    return ["empty"] * len(places)
                return self._pooled(network({"input_ids": ids, "attention_mask": np.ones_like(ids)}))

            results = self._runner.map(run, batches) if self._graph else map(run, batches)
            for places, vectors in zip(batches, results, strict=True):
                yield from zip(places, vectors, strict=True)

    def _pooled(self, tokens: Any) -> Floats:
        if tokens.ndim != 3:
            raise self._model.refusal("its first output is not a vector for each token")
        tokens = tokens.astype(np.float32, copy=False)
        vectors: Floats = np.hstack([POOLINGS[mode][1](tokens) for mode in self._modes], dtype=np.float32)
        if self._normalise:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors[:, : self._width]


def _is_foreign(text: str) -> bool:
    letters = list(filter(str.isalpha, text[:1000]))
    return 2 * sum(letter > "\u024f" for letter in letters) > len(letters)  # where the Latin blocks end
