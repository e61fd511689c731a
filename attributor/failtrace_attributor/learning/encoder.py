"""Step embeddings from a sentence encoder, through ONNX."""

import json
import threading
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from failtrace.core.errors import FailtraceError
from failtrace.core.text import one_line, well_formed

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
INSTALL_HINT = "install failtrace's `embed` extra"

_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_TOKENS = 64
_HEAD, _TAIL = 170, 70
"""Characters. A long step says what it does at its start, and what came of it at its end."""
_BATCH = 16
_REMEMBERED = 20_000


def can_embed() -> bool:
    return all(map(find_spec, _LIBRARIES))


class Encoder:
    """`name` is a folder or a Hugging Face repository that holds model.onnx and tokenizer.json."""

    def __init__(self, name: str) -> None:
        if not can_embed():
            raise FailtraceError(f"the encoder {name} needs ONNX Runtime: {INSTALL_HINT}")
        import onnxruntime
        from tokenizers import Tokenizer

        self.name, graph, vocabulary, pooling = _locate(name)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer: Any = Tokenizer.from_file(str(vocabulary))
            # From tokenizers 1.0, only a compiled one encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            self._session = onnxruntime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
            self._first_token = bool(pooling and json.loads(pooling.read_bytes())["pooling_mode_cls_token"])
        except Exception as error:  # Both libraries raise plain exceptions.
            raise FailtraceError(f"cannot load the encoder {name}: {one_line(str(error))}") from None
        self._known: dict[str, Any] = {}
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Any:
        """A matrix with a row of length 1 for each text. `texts` must not be empty."""
        excerpts = [_excerpt(text) for text in texts]
        with self._lock:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            # Like lengths share a batch, so that little of it is padding.
            new = sorted(set(excerpts).difference(self._known), key=lambda text: (len(text), text))
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                self._known.update(zip(batch, self._encode(batch), strict=True))
            return np.stack([self._known[text] for text in excerpts])

    def _encode(self, texts: list[str]) -> Any:
        rows = [self._tokens(text) for text in texts]
        ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for number, row in enumerate(rows):
            ids[number, : len(row)], mask[number, : len(row)] = row, 1
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        try:
            feed = {wanted.name: offered[wanted.name] for wanted in self._session.get_inputs()}
            vectors = self._session.run(None, feed)[0]
        except Exception as error:
            raise FailtraceError(f"{self.name} is no sentence encoder: {one_line(str(error))}") from None
        if vectors.ndim == 3:
            vectors = vectors[:, 0] if self._first_token else (vectors * mask[:, :, None]).sum(axis=1)
        return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)).astype(np.float32)

    def _tokens(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(text)
        # A tokenizer's file may ask for padding of its own.
        ids = [token for token, real in zip(encoding.ids, encoding.attention_mask, strict=True) if real]
        return ids if len(ids) <= _TOKENS else [*ids[: _TOKENS - 1], ids[-1]]


@cache
def load_encoder(name: str) -> Encoder:
    return Encoder(name)


def _excerpt(text: str) -> str:
    cut = text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]} … {text[-_TAIL:]}"
    return " ".join(well_formed(cut).split()) or "(nothing)"


def _locate(name: str) -> tuple[str, Path, Path, Path | None]:
    """The name that finds the encoder again, its graph, its tokenizer and its pooling settings."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        graph = next((folder / file for file in _GRAPHS if (folder / file).is_file()), None)
        if graph is None or not (folder / "tokenizer.json").is_file():
            raise FailtraceError(
                f"the folder {name} must hold tokenizer.json, and model.onnx or {_GRAPHS[0]}"
            )
        pooling = folder / _POOLING
        return str(folder.resolve()), graph, folder / "tokenizer.json", pooling if pooling.is_file() else None
    if name.startswith((".", "/", "~")):
        raise FailtraceError(f"there is no folder {name}")
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", f"Xenova/{name}"]
    for offline in (True, False):
        for repository in repositories:
            graph = next(filter(None, (_fetch(repository, file, offline) for file in _GRAPHS)), None)
            if graph and (vocabulary := _fetch(repository, "tokenizer.json", offline)):
                return repository, graph, vocabulary, _fetch(repository, _POOLING, offline)
    raise FailtraceError(
        f"cannot get model.onnx and tokenizer.json of the encoder {name} from Hugging Face; "
        "check the name and the network, or give a folder that holds them"
    )


def _fetch(repository: str, file: str, offline: bool) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, local_files_only=offline))
    except Exception:  # The hub's client lets through the errors of whichever HTTP library it uses.
        return None
