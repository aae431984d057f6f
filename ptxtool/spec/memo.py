"""Results that neighbouring cases share, such as inputs and references, kept within a byte budget."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=_Sized)
_MOST_RESULTS = 256


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Any = None


class Memo:
    """Safe across threads: one computes, and any other that wants the same result waits for it."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._slots: dict[Hashable, _Slot] = {}  # least recently used first
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            slot = self._slots[key] = self._slots.pop(key, _Slot())
        with slot.lock:
            if slot.value is None:
                slot.value = compute()
                self._evict()
        return cast(T, slot.value)

    def _evict(self) -> None:
        with self._lock:
            sizes = {key: slot.value.nbytes for key, slot in self._slots.items() if slot.value is not None}
            held = sum(sizes.values())
            for key, size in sizes.items():
                if held <= self._budget_bytes and len(self._slots) <= _MOST_RESULTS:
                    return
                del self._slots[key]
                held -= size
