"""Writing a file so that a kill or a full disk leaves the old one or the new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a path to write to, and move it onto `target` if the block succeeds.

    The draft keeps the target's name, from which writers choose the format, and lies in a hidden folder, so that no
    listing of the target's folder takes it for a result.
    """
    with TemporaryDirectory(prefix=f".partial-{target.name}-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
