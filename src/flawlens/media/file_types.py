"""What a file holds, by its first bytes. Its name may say anything."""

import re
from pathlib import Path

START_BYTES = 1024  # enough for every signature

_SIGNATURES = {  # the first that matches counts
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n",
    "camera raw": rb"II\*\0.{4}(CR\x02|IIII)|MM\0\*.{4}MMMM|IIR[OS]|IIU\0|FUJIFILMCCD|.{4}ftypcrx ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "WebP": rb"RIFF.{4}WEBP",
    "PNM": rb"P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+(#[^\n]*\n\s*)*\d",
    "AVIF": rb".{4}ftypavi[fs]",
    "HEIF": rb".{4}ftyp(hei[cxms]|hev[cxms]|mif[12]|msf1)",
    "GIF": rb"GIF8[79]a",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "JPEG XL": rb"\0\0\0\x0cJXL |\xff\x0a",
    "DICOM": rb".{128}DICM",
    "PDF": rb"%PDF-",
    "archive": rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar",
    "video": b"|".join(
        [
            rb"\0.{3}(ftyp(?!M4A )|moov|mdat|wide|free|skip|pnot|styp)",  # MP4 and MOV
            rb"RIFF.{4}AVI ",
            rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
            rb"\x30\x26\xb2\x75",  # WMV
            rb"\x06\x0e\x2b\x34",  # MXF
            rb"FLV\x01|YUV4MPEG2|DKIF|\.RMF|nut/multimedia|OggS.{24}(\x80theora|fishead)",
            rb"\x1f\x07\0[\x3f\xbf]",  # DV
            rb"(?=.*\0)(G.{187}){5}",  # a transport stream
            rb"(?=.*\0)(?=[^<]{4}|.{4}G@\0)(.{4}G.{187}){5}",  # with a time before each packet; never XML
            rb"\0\0\x01[\xba\xb3\xb0]",  # a program stream; raw MPEG-2 and MPEG-4
            rb"\0\0\0?\x01([\x09\x06\x27\x47\x67]|[\x40\x46\x4e]\x01)",  # raw H.264 and H.265
        ]
    ),
}
_PATTERNS = {name: re.compile(signature, re.DOTALL) for name, signature in _SIGNATURES.items()}
PICTURE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WebP", "PNM", "HEIF")  # that Flawlens decodes


def format_of(start: bytes) -> str | None:
    """The format of what begins with these bytes: one of `PICTURE_FORMATS`, "video", or another that holds pictures."""
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(start)), None)


def start_of(path: Path) -> bytes | None:
    """None if the file cannot be read."""
    try:
        if not path.stat().st_size:  # a pipe has no size, and would never open
            return None if path.is_dir() else b""
        with path.open("rb", buffering=0) as file:
            return file.read(START_BYTES)
    except OSError:
        return None


def is_named_jpeg(path: Path) -> bool:
    """Such files come in thousands, so they are not opened before their turn. `PictureFile` checks their content."""
    return path.name.lower().endswith((".jpg", ".jpeg"))
