"""Values that are made on first use.

`lazy` is a `cached_property` without the lock that all threads share before Python 3.12. `lazy_pattern` is `re.compile`
for a module's pattern that most runs never use, since compiling it would delay every start.
"""

import re
from typing import TYPE_CHECKING, Any

__all__ = ["compile_patterns", "lazy", "lazy_pattern"]

_patterns: list[Any] = []


def compile_patterns() -> None:
    """Compile the lazy patterns of every module imported so far, in a process that has time to spare."""
    for pattern in _patterns:
        pattern.search  # noqa: B018 - the first use compiles it


if TYPE_CHECKING:
    from functools import cached_property as lazy
    from re import compile as lazy_pattern
else:

    class lazy:
        def __init__(self, compute: Any) -> None:
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.compute.__name__] = self.compute(instance)
            return value

    class lazy_pattern:
        def __init__(self, pattern: Any, flags: int = 0) -> None:
            self._arguments = pattern, flags
            _patterns.append(self)

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            value = self.__dict__[name] = getattr(re.compile(*self._arguments), name)
            return value
