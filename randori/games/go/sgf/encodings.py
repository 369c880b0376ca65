"""The character encodings of SGF files."""

import codecs
import re

from bs4.dammit import UnicodeDammit

# SGF's default, ISO 8859-1, has no characters at 0x80 to 0x9F, which are Shift-JIS's lead bytes.
# Python's `latin-1` accepts every byte, so no encoding after it would ever be tried.
_SGF_DEFAULT = "sgf_latin_1"
_DEFAULT_TABLE = "".join("\ufffe" if 0x80 <= byte <= 0x9F else chr(byte) for byte in range(256))
_DEFAULT_CODEC = codecs.CodecInfo(
    codecs.latin_1_encode,
    lambda data, errors="strict": codecs.charmap_decode(data, errors, _DEFAULT_TABLE),
)
codecs.register({_SGF_DEFAULT: _DEFAULT_CODEC}.get)

# For a file without a valid CA property, from the most restrictive to the least.
_UNDECLARED_ENCODINGS = ("gb2312", _SGF_DEFAULT, "cp932", "gb18030", "latin-1")
_CHARSET_PROPERTY = re.compile(rb"CA\s*+\[\s*+([\w-]{1,40})\s*+\]")


def transcode_to_utf8(data: bytes) -> bytes:
    """Call this before parsing: a Shift-JIS, GBK or Big5 trail byte can equal `]` or `\\`."""
    declared = [name.decode() for name in _CHARSET_PROPERTY.findall(data)[:1]]
    decoded = UnicodeDammit(data, user_encodings=["utf-8", *declared, *_UNDECLARED_ENCODINGS])
    return (decoded.unicode_markup or "").encode(errors="replace")
