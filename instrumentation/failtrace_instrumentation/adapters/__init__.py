"""One adapter per framework. Each is a module with `install(patches: Patches) -> None`.

It is imported only after the program has imported its framework. It makes every change through
`patches`, which is how `uninstrument` undoes it, and writes spans through `calls`.
"""

from functools import partial
from importlib import import_module

from failtrace_instrumentation.patching import Patches

ADAPTERS = {
    "langchain": "langchain_core",
    "openai": "openai",
    "anthropic": "anthropic",
    "agentchat": "autogen_agentchat",
    "ag2": "ag2",
    "classic": "autogen",
}
"""Each adapter, and the module whose import sets it off."""


def install(patches: Patches) -> None:
    for adapter, module in ADAPTERS.items():
        patches.when_imported(module, partial(_attach, adapter, patches))


def _attach(adapter: str, patches: Patches) -> None:
    import_module(f"{__name__}.{adapter}").install(patches)
