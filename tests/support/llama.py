"""llama.cpp's server with SmolLM2-135M, on one thread."""

import subprocess
from contextlib import contextmanager
from urllib.request import urlopen

from tests.support.cli import eventually, free_port
from tests.support.needs import TOOLS, missing, program


@contextmanager
def llama_server(window, slots=1):
    """Its OpenAI-compatible address. Each slot keeps one prompt in its cache."""
    model, port = TOOLS / "judge-model.gguf", free_port()
    if not model.exists():
        missing("needs a model for llama.cpp; .ci/run installs it")
    options = f"--host 127.0.0.1 --port {port} --ctx-size {window * slots} --parallel {slots} --threads 1"
    with subprocess.Popen(
        [program("llama-server"), "--model", model, "--offline", *options.split()]
    ) as server:

        def ready():
            assert server.poll() is None, "llama-server ended"
            try:
                return urlopen(f"http://127.0.0.1:{port}/health").status == 200
            except OSError:
                return False

        try:
            eventually(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
