"""The one exception for bad input, and how commands report it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line that names it and the cause."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message: ``a, b and 3 more``."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """Turn bad input into one line on standard error and exit status 1."""
    try:
        yield
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
