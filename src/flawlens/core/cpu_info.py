"""The computer that a measurement was made on."""

import platform
from pathlib import Path

from flawlens.core.parallel import cores

_INT8_FLAGS = ("avx2", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp", "i8mm")  # what INT8 convolutions gain from


def describe_machine() -> str:
    """The processor's name, its INT8 instructions and the number of cores, in one line."""
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = fields.get("flags", fields.get("Features", "")).split()
    name = fields.get("model name") or platform.processor() or platform.machine()
    return ", ".join([name, *(flag for flag in _INT8_FLAGS if flag in flags), f"{cores()} core{'s' * (cores() > 1)}"])
