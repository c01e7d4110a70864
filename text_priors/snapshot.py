"""The snapshot: the phrases that `umcf priors` stored for each case, and the images that they belong to."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from text_priors.access import guarded_path
from text_priors.cache import read_format_1
from text_priors.errors import TextPriorError
from text_priors.phrases import Phrase
from text_priors.reports import report_files

FORMAT_VERSION = 1
_GZIP_TAIL_BYTES = 4096


@dataclass(frozen=True)
class Snapshot:
    """It lies beside a cache, under the same name with the ending .json.

    Attributes:
        phrases: Of each case that has a report.
        images: Per case, the `image_digest` of each of its files. A cache of format 1 recorded none.
        source: The user's folder or table; None for the reports beside the images.
        source_time: Its `last_change` when it was read.
        overruled: Per case, the `text_digest` of the report beside its images that `source` replaced. None for all.
        generic: The phrases for cases without a report; none for the built-in ones.
    """

    phrases: dict[str, tuple[Phrase, ...]] = field(default_factory=dict)
    images: dict[str, list[str]] = field(default_factory=dict)
    source: str | None = None
    source_time: int = 0
    overruled: dict[str, str] | None = field(default_factory=dict)
    generic: tuple[Phrase, ...] = ()

    @property
    def lags_behind(self) -> bool:
        """Whether the user's folder or table is here, and has changed."""
        return self.source is not None and last_change(Path(self.source)) > self.source_time

    def has_other_images(self, case: str, files: Iterable[Path]) -> bool:
        """A model may read only some of a case's files."""
        return case in self.images and any(image_digest(file) not in self.images[case] for file in files)

    def speaks_for(self, case: str, beside: str | None) -> bool:
        """A report that was put `beside` the images or edited since is the user's later word."""
        if beside is None:
            return case in self.phrases
        return self.overruled is None or self.overruled.get(case) == text_digest(beside)


def snapshot_file(cache: Path) -> Path:
    """The file that holds the snapshot of this cache's folder, or would."""
    own = cache.with_suffix(".json")
    return cache if not own.exists() and read_format_1(cache) else own


def read_snapshot(cache: Path) -> Snapshot:
    """An empty one if nothing is stored."""
    path = cache.with_suffix(".json")
    if not path.exists():
        return _from_format_1(cache)
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("version")) != FORMAT_VERSION:
            raise ValueError(f"its format is version {version}, and this program reads {FORMAT_VERSION}")
        phrases = {case: tuple(Phrase(**row) for row in rows) for case, rows in stored["phrases"].items()}
        return Snapshot(**stored | {"phrases": phrases, "generic": tuple(Phrase(**row) for row in stored["generic"])})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TextPriorError(
            f"Cannot read the snapshot {path}: {error}. Delete it and run `umcf priors` again."
        ) from error


def write_snapshot(cache: Path, snapshot: Snapshot, sources: Iterable[Path]) -> None:
    with guarded_path(cache.with_suffix(".json"), sources) as draft:
        draft.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(snapshot)}), encoding="utf-8")


def last_change(source: Path) -> int:
    files = report_files(source) if source.is_dir() else filter(Path.exists, [source])
    return max((file.stat().st_mtime_ns for file in files), default=0)


def image_digest(path: Path) -> str:
    """A gzip file ends in a checksum of all that it holds, so its size and its end are enough."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _GZIP_TAIL_BYTES, 0) if path.suffix.lower() == ".gz" else 0)
        return f"{size}:{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}"


def text_digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()


def _from_format_1(cache: Path) -> Snapshot:
    old = read_format_1(cache)
    if old is None:
        return Snapshot()
    return Snapshot(
        {case: prior.phrases for case, prior in old.cases.items()},
        source=str(cache.parent / old.source) if old.source else None,
        overruled=None if old.source else {},
        generic=old.generic.phrases if old.generic else (),
    )
