"""A network in safetensors, run by Transformers. Importing this takes seconds, so do it only to embed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from spr_cli.data.encoders.models import Model

SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


@contextmanager
def _quietly() -> Iterator[None]:
    """Transformers would draw a bar of its own, and report on every weight that an embedding does not need."""
    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def image_processor(model: Model) -> Any:
    with _quietly():
        return transformers.AutoImageProcessor.from_pretrained(model.folder, **SAFELY)


class Network:
    def __init__(self, model: Model, jobs: int) -> None:
        with _quietly():
            network, loaded = transformers.AutoModel.from_pretrained(
                model.folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **SAFELY
            )
        # Transformers fills what is missing with random numbers. A classifier's file often lacks the pooler.
        missing = sorted(loaded["missing_keys"])
        if needed := [name for name in missing if not name.startswith("pooler.")]:
            raise model.refusal(f"it lacks some weights, such as {needed[0]}")
        self._has_pooler, self._jobs = not missing, jobs
        self._network = network.to("cuda" if torch.cuda.is_available() else "cpu")

    def _run(self, forward: Any, inputs: dict[str, Any]) -> Any:
        threads = torch.get_num_threads()
        torch.set_num_threads(self._jobs)
        try:
            with torch.inference_mode():
                return forward(
                    **{name: torch.as_tensor(each).to(self._network.device) for name, each in inputs.items()}
                )
        finally:
            torch.set_num_threads(threads)

    def of_tokens(self, inputs: dict[str, Any]) -> Any:
        """A vector for each token."""
        return self._run(self._network, inputs).last_hidden_state.cpu().numpy()

    def of_images(self, inputs: dict[str, Any]) -> Any:
        """The model's own summary of each image, or else its first token."""
        output = self._run(getattr(self._network, "get_image_features", self._network), inputs)
        pooled = output.get("pooler_output") if self._has_pooler else None
        if pooled is None and output.last_hidden_state.ndim != 3:
            raise ValueError("it gives no single vector for an image")
        return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1).cpu().numpy()
