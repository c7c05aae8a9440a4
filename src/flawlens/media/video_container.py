"""A video container's tracks and duration, from MediaInfo. OpenCV sees one track, and only guesses its length."""

import json
import re
from typing import Any, BinaryIO, NamedTuple

from flawlens.media.parsers import h264_frame_rate, mp4_heif
from flawlens.media.parsers.zero_runs import Content

Fields = dict[str, Any]  # of one track, by MediaInfo's names

# What a live recording states for a Matroska element whose size is not known yet: all ones, in 1 to 8 bytes.
_UNKNOWN_SIZES = {2 ** (7 * length) - 1 for length in range(1, 9)}
_MXF_LOCATORS = (b"\x0d\x01\x01\x01\x01\x01\x32\x00", b"\x0d\x01\x01\x01\x01\x01\x33\x00")  # the ends of their keys


class Container(NamedTuple):
    """What a video file states about itself."""

    format: str  # by MediaInfo's name, as is the codec
    codec: str
    video_tracks: int  # cover art and thumbnails aside
    seconds: float  # of the first video track, after its edit list; 0 if it is not stated
    longest_seconds: float  # of any track
    frame_rate: float  # of a raw stream, which has no timestamps; otherwise 0
    has_pcm: bool  # uncompressed audio, whose silence is zeros
    broken: bool  # its structure is cut short or damaged


def refers_to_other_files(content: Content) -> bool:
    """Whether `content` is a MOV or an MXF with tracks in other files."""
    if content[:4] == b"\x06\x0e\x2b\x34":
        return any(content.find(key) >= 0 for key in _MXF_LOCATORS)
    return content[4:8].isalpha() and mp4_heif.has_alias(content)


def read_container(file: BinaryIO) -> Container:
    """Parse the video `file`. Never pass a playlist, or one that `refers_to_other_files`: MediaInfo opens those."""
    from pymediainfo import MediaInfo  # a library of 15 MB, which photos do not need

    media = json.loads(MediaInfo.parse(file, output="JSON", parse_speed=1), strict=False)["media"]
    general, *tracks = media["track"] if media else [{}]
    videos = [track for track in tracks if track["@type"] == "Video"]
    videos = [track for track in videos if not _is_thumbnail(track, videos)]
    video = videos[0] if videos else {}
    is_own_duration = video.get("extra", {}).get("Duration_Source") != "General_Duration"
    return Container(
        format=general.get("Format", ""),
        codec=video.get("Format", general.get("Format", "")),
        video_tracks=sum(int(_number(track, "MultiView_Count")) or 1 for track in videos),
        seconds=_number(video, "Duration") if is_own_duration else 0,
        longest_seconds=max((_number(track, "Duration") for track in tracks), default=0),
        frame_rate=_raw_frame_rate(file, general, video),
        has_pcm=any(track.get("Format") == "PCM" for track in tracks),
        broken=_is_broken(general),
    )


def _number(track: Fields, name: str) -> float:
    number = re.match(r"\d+(\.\d+)?", str(track.get(name)))
    return float(number[0]) if number else 0


def _raw_frame_rate(file: BinaryIO, general: Fields, video: Fields) -> float:
    if general.get("Format") == "AVC":
        file.seek(0)
        return h264_frame_rate.frame_rate(file.read(2**16))
    return _number(video, "FrameRate") if general.get("Format") in ("HEVC", "MPEG Video") else 0


def _is_thumbnail(track: Fields, videos: list[Fields]) -> bool:
    return _number(track, "FrameCount") == 1 and any(_number(track, "Width") < _number(v, "Width") for v in videos)


def _is_broken(general: Fields) -> bool:
    extra = general.get("extra", {})
    errors = json.dumps(extra.get("ConformanceErrors", []))
    too_long = {int(size) for size in re.findall(r"Element size (\d+) is more than", errors)}
    if general.get("Format") in ("Matroska", "WebM"):  # MediaInfo takes every live recording for truncated
        return bool(too_long - _UNKNOWN_SIZES) or "CRC_Error_Pos" in extra
    if general.get("Format") in ("MPEG-4", "AVI"):  # cameras append data of their own, which is no damage
        return bool(re.search(r'"(mdat|moo[fv]|RIFF|AVIX?)":', errors) and (too_long or "IsTruncated" in extra))
    return bool(too_long) or extra.get("IsTruncated") == "Yes"
