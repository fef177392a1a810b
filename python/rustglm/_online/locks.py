"""A lock for each online model. It is kept outside the model, so no copy or pickle carries it.

No thread holds the locks of two models, so neither they nor a fork can deadlock.
"""

import os
import weakref
from contextlib import AbstractContextManager, ExitStack
from threading import RLock, local
from typing import Any

#: By the identity of the model, for as long as it lives.
_locks: dict[int, AbstractContextManager[Any]] = {}
#: Held to add a lock, and across a fork.
_registry = RLock()
_forking = local()


def lock_of(model: object) -> AbstractContextManager[Any]:
    key = id(model)
    if key not in _locks:
        with _registry:
            if key not in _locks:
                weakref.finalize(model, _locks.pop, key, None)
                _locks[key] = RLock()
    return _locks[key]


def _before_fork() -> None:
    """Waits for the batches in progress, since a child has no thread to finish them."""
    _forking.held = held = ExitStack()
    held.enter_context(_registry)
    for lock in _locks.copy().values():
        held.enter_context(lock)


def _after_fork_in_child() -> None:
    global _registry
    _registry = RLock()
    _locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _forking.held.close(),
        after_in_child=_after_fork_in_child,
    )
