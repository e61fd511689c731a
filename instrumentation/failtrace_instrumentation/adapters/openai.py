"""The `openai` package: chat completions and responses."""

import sys

from failtrace_instrumentation.adapters.sdk import client, completions, responses
from failtrace_instrumentation.patching import Patches


def install(patches: Patches) -> None:
    formats: dict[str, client.WireFormat] = {"/chat/completions": completions, "/responses": responses}
    client.install(patches, sys.modules["openai._base_client"], formats, "openai")
