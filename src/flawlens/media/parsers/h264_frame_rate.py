"""The frame rate of a raw H.264 stream. OpenCV always says 25, and MediaInfo often twice the true rate.

The names are those of the standard's sequence parameter set (SPS), which must be read from its start.
"""

import re

_SPS = re.compile(rb"\0\0\x01[\x27\x47\x67](.{1,512})", re.DOTALL)
_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_EXTENDED_SAR = 255


class _Bits:
    """Past the end, each method raises ValueError."""

    def __init__(self, content: bytes) -> None:
        self._left = "".join(f"{byte:08b}" for byte in content)

    def read(self, count: int) -> int:
        bits, self._left = self._left[:count], self._left[count:]
        return int(bits, 2)

    def golomb(self) -> int:
        return self.read(2 * self._left.index("1") + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()


def frame_rate(start: bytes) -> float:
    """Frames per second, from the bytes at the stream's `start`; 0 if they state none."""
    if not (sps := _SPS.search(start)):
        return 0
    bits = _Bits(sps[1].replace(b"\0\0\3", b"\0\0"))
    try:
        _skip_to_vui(bits)
        return _rate_in_vui(bits) if bits.read(1) else 0
    except (ValueError, ZeroDivisionError):
        return 0


def _skip_to_vui(bits: _Bits) -> None:
    profile = bits.read(24) >> 16  # with the constraint flags and the level
    bits.golomb()  # seq_parameter_set_id
    if profile in _HIGH_PROFILES:
        if full_chroma := bits.golomb() == 3:
            bits.read(1)  # separate_colour_plane_flag
        bits.skip_golombs(2)  # bit depths
        if bits.read(2) & 1:  # seq_scaling_matrix_present_flag
            for index in range(12 if full_chroma else 8):
                if bits.read(1):
                    _skip_scaling_list(bits, 16 if index < 6 else 64)
    bits.golomb()  # log2_max_frame_num_minus4
    if (pic_order_cnt_type := bits.golomb()) == 0:
        bits.golomb()
    elif pic_order_cnt_type == 1:
        bits.read(1)
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    bits.golomb()  # max_num_ref_frames
    bits.read(1)  # gaps_in_frame_num_value_allowed_flag
    bits.skip_golombs(2)  # width and height
    if not bits.read(1):  # frame_mbs_only_flag
        bits.read(1)
    if bits.read(2) & 1:  # frame_cropping_flag
        bits.skip_golombs(4)


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return


def _rate_in_vui(bits: _Bits) -> float:
    if bits.read(1) and bits.read(8) == _EXTENDED_SAR:  # aspect_ratio_info_present_flag
        bits.read(32)
    if bits.read(1):  # overscan_info_present_flag
        bits.read(1)
    if bits.read(1) and bits.read(5) & 1:  # video_signal_type_present_flag, colour_description_present_flag
        bits.read(24)
    if bits.read(1):  # chroma_loc_info_present_flag
        bits.skip_golombs(2)
    if not bits.read(1):  # timing_info_present_flag
        return 0
    num_units_in_tick, time_scale = bits.read(32), bits.read(32)
    return time_scale / (2 * num_units_in_tick)
