"""Writing what comes from reports so that nobody can read it who could not read the reports."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from text_priors.atomic import atomic_path


@contextmanager
def guarded_path(target: Path, sources: Iterable[Path]) -> Iterator[Path]:
    """As `atomic_path`. The file gets the usual permissions, less those that any of `sources` withholds."""
    with atomic_path(target) as draft:
        draft.touch()
        usual = draft.stat()
        yield draft
        mode = stat.S_IMODE(usual.st_mode)
        # A closed folder hides an open file. Folders that also hold the target hide it just as well.
        gates = {gate for source in map(Path.resolve, sources) for gate in (source, *source.parents)}
        for gate in gates - set(target.parent.resolve().joinpath(target.name).parents):
            held = gate.stat()
            group, others = (stat.S_IXGRP, stat.S_IXOTH) if gate.is_dir() else (stat.S_IRGRP, stat.S_IROTH)
            if not held.st_mode & group:
                mode &= stat.S_IRWXU
            elif not held.st_mode & others:
                mode &= stat.S_IRWXU | (stat.S_IRWXG if held.st_gid == usual.st_gid else 0)
        draft.chmod(mode)
