"""The type of a file, by its suffix and by its first bytes (magic numbers). The suffix may be wrong."""

import re
from pathlib import Path

_PICTURES = ".jpg .jpeg .jpe .jfif .mpo .png .bmp .dib .tif .tiff .webp .pgm .ppm .pnm .heic .heif"
PICTURE_SUFFIXES = frozenset(_PICTURES.split())
# What cameras write and Flawlens does not decode. Only its name gives many a raw photo away: it starts as a TIFF.
_UNDECODED = ".avif .gif .jp2 .jxl .dcm .exr .tga .psd .dng .cr2 .cr3 .nef .arw .raf .orf .rw2 .raw"
UNDECODED_SUFFIXES = frozenset(_UNDECODED.split())
_MORE_RAW = ".iiq .3fr .fff .pef .srw .nrw .erf .mef .mos .sr2 .srf .dcr .kdc .rwl .gpr .crw .mrw .x3f"
UNFINISHED_SUFFIXES = frozenset([".part", ".partial", ".filepart", ".crdownload", ".download", ".opdownload"])
REFUSED_SUFFIXES = UNDECODED_SUFFIXES.union(_MORE_RAW.split(), UNFINISHED_SUFFIXES)
_VIDEOS = """
    .mp4 .mov .avi .mkv .m4v .mts .m2ts .ts .mpg .mpeg .wmv .webm .flv .3gp .mxf .vob .asf .ogv .dv
    .h264 .264 .h265 .265 .hevc .m2v .mjpeg .mjpg
"""
VIDEO_SUFFIXES = frozenset(_VIDEOS.split())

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
    """The format of a file that begins with `start`: one of PICTURE_FORMATS, "video", another name, or None."""
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(start)), None)


def first_bytes(path: Path) -> bytes | None:
    """The first START_BYTES of the file `path`, or None if it cannot be read."""
    try:
        if not path.stat().st_size:  # a pipe has no size, and would never open
            return None if path.is_dir() else b""
        with path.open("rb", buffering=0) as file:
            return file.read(START_BYTES)
    except OSError:
        return None


def is_named_jpeg(path: Path) -> bool:
    """Whether `path` ends in .jpg or .jpeg. These come in thousands, so only `PictureFile` opens and checks them."""
    return path.name.lower().endswith((".jpg", ".jpeg"))
