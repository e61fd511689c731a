"""Changes to other people's code that can be taken back, made when that code is imported."""

import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from failtrace_instrumentation.guard import guarded

Function = Callable[..., Any]
_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def wrap(self, owner: Any, name: str, wrapper: Function) -> None:
        """Route a function or method through `wrapper(original, *args, **kwargs)`.

        For a method, `args` starts with the instance. A coroutine function stays one; its wrapper
        returns an awaitable. Once undone, a copy that someone still holds calls the original.
        """
        original = getattr(owner, name)
        route: list[Function] = [functools.partial(wrapper, original)]

        def call(*args: Any, **kwargs: Any) -> Any:
            return route[0](*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await route[0](*args, **kwargs)

        chosen = call_async if inspect.iscoroutinefunction(original) else call
        self.set(owner, name, functools.wraps(original)(chosen))
        self.on_undo(lambda: route.__setitem__(0, original))

    def set(self, owner: Any, name: str, value: object) -> None:
        before = vars(owner).get(name, _INHERITED)
        setattr(owner, name, value)

        def restore() -> None:
            if vars(owner).get(name) is not value:
                return  # Someone has patched over ours, and theirs must stay.
            if before is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

        self.on_undo(restore)

    def when_imported(self, module: str, action: Callable[[], object]) -> None:
        """Act now if the program has imported `module`, or else as soon as it has."""
        if module in sys.modules:
            guarded(action)()
            return
        watcher: Any = _ImportWatcher(module, guarded(action))
        sys.meta_path.insert(0, watcher)
        self.on_undo(watcher.stop)

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            guarded(self._undo.pop())()


class _ImportWatcher:
    def __init__(self, module: str, action: Callable[[], object]) -> None:
        self._module = module
        self._action = action
        self._passive = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._module or self._passive:
            return None
        self._passive = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._passive = False
        if spec and hasattr(spec.loader, "exec_module"):
            loader: Any = _NotifyingLoader(spec, self._imported)
            spec.loader = loader
        return spec

    def stop(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def _imported(self) -> None:
        self._passive = True
        self._action()


class _NotifyingLoader:
    def __init__(self, spec: ModuleSpec, notify: Callable[[], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._notify = notify

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._notify()
