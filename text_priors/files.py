"""Text as people save it, in one form."""

import re
from pathlib import Path

import ftfy

from text_priors.errors import TextPriorError

MAX_FILE_BYTES = 100_000_000
# Reporting systems export rich text as HTML. Only known tags go: "<5 mm" and "<left>" are text.
_BLOCK_TAG = re.compile(r"(?:</?(?:p|br|div|li|ul|ol|h[1-6])(?: [^<>]{0,200})?/?>)+", re.I)
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong|span|font|sub|sup|html|body)(?: \w+=[^<>]{0,200})?>", re.I)


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TextPriorError(
            f"{path} holds {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Keep only the reports of your cases in it."
        )


def read_text(path: Path) -> str:
    """The content of a UTF-8, UTF-16 or Windows-1252 file."""
    check_size(path, path.stat().st_size)
    text = ftfy.guess_bytes(path.read_bytes())[0].lstrip("\ufeff")
    if "\0" in text or text.startswith(("{\\rtf", "%PDF")):
        raise TextPriorError(
            f"{path} is not plain text, or is UTF-16 without a byte-order mark. Save it as UTF-8 text."
        )
    return text


def tidy(text: str) -> str:
    """Plain quotes, line ends and spaces; no HTML, no invisible characters and no blanks around lines."""
    text = text.replace("\r\r\n", "\n")  # a Windows line end that was converted twice
    # Word's line break is a vertical tab, which ftfy would delete.
    text = "\n".join(_INLINE_TAG.sub("", _BLOCK_TAG.sub("\n", text)).splitlines())
    if not (text.isascii() and text.replace("\n", "").isprintable()) or "&" in text:
        text = ftfy.fix_text(text).translate(dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060")))
    return "\n".join(" ".join(line.split()) for line in text.splitlines()).strip()
