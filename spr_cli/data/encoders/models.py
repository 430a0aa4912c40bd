"""A pretrained model's files, from a folder or the Hugging Face hub. No pickle and no code is fetched."""

import hashlib
import importlib.util
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from spr_cli.core.errors import InputError, SprError, import_extra
from spr_cli.core.runtime.passes import Progress

RECIPE = 1  # raise it when a change to the encoders changes an embedding, so that the cache starts anew
SETTINGS = ["config*.json", "modules.json", "sentence_*_config.json", "*Pooling/config.json", "*processor_config.json"]
SAFETENSORS = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]


def require(extra: str, purpose: str, *modules: str) -> None:
    """Before a download, and without the seconds that importing them takes."""
    for module in modules:
        if not getattr(importlib.util.find_spec(module), "origin", None):  # a mere folder of that name has none
            import_extra(module, extra, purpose)


class Model:
    """Once a model is in the hub's cache, that revision is used, and the network is not."""

    def __init__(self, name: str, progress: Progress) -> None:
        self.name, self._progress, self._used = name, progress, set[str]()
        self._on_hub = not os.path.isdir(name)
        if self._on_hub:
            with self._reaching():
                self.folder, self._files = self._snapshot()
        else:
            self.folder = Path(name)
            self._files = {path.relative_to(name).as_posix() for at in ("*", "*/*") for path in self.folder.glob(at)}
        self._used = set(self.find(SETTINGS))
        if "config.json" not in self._files:
            raise self.refusal("it has no config.json")

    def _snapshot(self) -> tuple[Path, set[str]]:
        import huggingface_hub as hub

        def get(offline: bool) -> tuple[Path, set[str]]:
            folder = hub.snapshot_download(
                self.name, allow_patterns=SETTINGS, local_files_only=offline, tqdm_class=self._bar()
            )
            # Another program may have fetched only some files. The listing tells what is absent from what is missing.
            return Path(folder), {file.path for file in hub.get_cached_repo_tree(self.name)}

        with suppress(hub.errors.LocalEntryNotFoundError, hub.errors.CachedRepoTreeNotFoundError):
            return get(offline=True)
        return get(offline=False)

    def _bar(self) -> Any:
        """The hub's progress, as ours."""
        from huggingface_hub.utils.tqdm import tqdm

        progress, stage = self._progress, f"Downloading {self.name}, in MB"

        class Bar(tqdm):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})  # type: ignore[no-untyped-call]

            def display(self, *_: Any, **__: Any) -> None:
                if (self.total or 0) >= 1e6:
                    progress(stage, int(self.n // 1e6), int(self.total // 1e6))

        return Bar

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            text = (
                "{name} is no folder, and no model that you can read on the Hugging Face hub; check {option.model}. "
                "For a private or gated model, set HF_TOKEN."
            )
            raise InputError.of("no_model", text, name=self.name) from error
        except Exception as error:  # the types are those of whichever HTTP library the hub uses
            text = (
                "{name} is not on this computer, and could not be downloaded ({cause}). Run once with access to the "
                "Hugging Face hub, or copy the model into a folder and give that as {option.model}."
            )
            offline = isinstance(error.__cause__ or error, errors.OfflineModeIsEnabled)
            cause = "HF_HUB_OFFLINE is set" if offline else _first_line(error.__cause__ or error)
            raise SprError.of("no_download", text, name=self.name, cause=cause) from error

    def find(self, patterns: Iterable[str]) -> list[str]:
        return sorted(file for pattern in patterns for file in self._files if fnmatchcase(file, pattern))

    def fetch(self, files: Iterable[str]) -> None:
        """Have them in the folder. They count toward the digest."""
        for file in files:
            self._used.add(file)
            if self._on_hub and not (self.folder / file).exists():
                from huggingface_hub import hf_hub_download

                with self._reaching():
                    hf_hub_download(self.name, file, revision=self.folder.name, tqdm_class=self._bar())

    def settings(self, file: str) -> Any:
        """A file of JSON, or an empty dictionary."""
        if file not in self._files:
            return {}
        self.fetch([file])
        return json.loads((self.folder / file).read_bytes())

    def digest(self, *others: str) -> str:
        """Of a revision on the hub, or of the content of the files in use."""
        parts: list[object] = [RECIPE, others, sorted(self._used)]
        if self._on_hub:
            parts.append(self.folder.name)
        for name in () if self._on_hub else sorted(self._used):
            with open(self.folder / name, "rb") as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

    def refusal(self, reason: str) -> InputError:
        text = "The model {name} cannot be used: {reason}. Choose another {option.model}, or bring your own embeddings."
        return InputError.of("bad_model", text, name=self.name, reason=reason)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A damaged or unsuitable model fails in its library, with an error of any type."""
        try:
            yield
        except (SprError, MemoryError):
            raise
        except Exception as error:
            raise self.refusal(_first_line(error)) from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
