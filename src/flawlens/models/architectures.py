"""The architectures by name. An architecture's options are the keyword-only arguments of its constructor."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import OptionValue
from flawlens.models.deim_n import DeimN
from flawlens.models.dfeld_yolo import DfeldYolo
from flawlens.models.ed_net import EdNet
from flawlens.models.fdc_yolo import FdcYolo
from flawlens.models.flawnet import FlawNet, FlawNetTiny
from flawlens.models.gsdd_net import GsddNet
from flawlens.models.mobilenet_v2 import MobileNetV2
from flawlens.models.network import Network
from flawlens.models.pps_msdeim import PpsMsDeim
from flawlens.models.shufflenet_v2 import ShuffleNetV2
from flawlens.models.yolo11n import Yolo11n

SWITCH_WORDS = {"on": True, "off": False, "true": True, "false": False}


@dataclass(frozen=True)
class Architecture:
    """A network's class, and the advice that `flawlens models` gives on it."""

    constructor: type[Network]
    choose_when: str


ARCHITECTURES = {
    "flawnet": Architecture(FlawNet, "The default: pretrained, and fast on a CPU."),
    "flawnet-tiny": Architecture(FlawNetTiny, "Faster still, for video and small boards. Weak on the tiniest defects."),
    "yolo11n": Architecture(Yolo11n, "The common baseline, to compare with published results."),
    "dfeld-yolo": Architecture(DfeldYolo, "Designed for blades seen from a drone. The slowest of the YOLOs."),
    "fdc-yolo": Architecture(FdcYolo, "Designed for blurred pictures, though --harden helps far more."),
    "gsdd-net": Architecture(GsddNet, "Designed for faint defects on gears. The smallest of the YOLOs."),
    "deim-n": Architecture(DeimN, "A transformer that needs no NMS: the baseline of pps-msdeim."),
    "pps-msdeim": Architecture(PpsMsDeim, "Designed for tiny defects on blades. Slow to train without a GPU."),
    "ed-net": Architecture(EdNet, "Sorts 56 px patches into classes. Counted for one patch."),
    "mobilenet-v2": Architecture(MobileNetV2, "Sorts patches too: ed-net's pretrained rival. Counted for one patch."),
    "shufflenet-v2": Architecture(ShuffleNetV2, "Sorts patches too: ed-net's smallest rival. Counted for one patch."),
}


def network_class(name: str) -> type[Network]:
    """The class of the architecture of this `name`."""
    if name not in ARCHITECTURES:
        raise FlawlensError(f"There is no architecture {name!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name].constructor


def build(name: str, classes: int, options: Mapping[str, OptionValue] | None = None) -> Network:
    """The architecture `name` with random weights, for that number of `classes`, and with its `options`."""
    return network_class(name)(classes, **parse_options(name, options or {}))


def default_options(name: str) -> dict[str, OptionValue]:
    """Every option of the architecture `name`, with its default."""
    return {key: keyword.default for key, keyword in _keywords(name).items()}


def parse_options(name: str, given: Mapping[str, OptionValue]) -> dict[str, OptionValue]:
    """Check the options `given` for the architecture `name`, as values or as text, and return its keywords."""
    keywords, options = _keywords(name), {}
    for spelling, value in given.items():
        key = spelling.strip().replace("-", "_")
        if key not in keywords:
            known = ", ".join(each.replace("_", "-") for each in keywords)
            advice = f"Choose from: {known}." if known else "It has no options."
            raise FlawlensError(f"{name} has no option {spelling!r}. {advice}")
        try:
            options[key] = _convert(str(value).strip().lower(), keywords[key].annotation)
        except (KeyError, ValueError):
            wanted = _describe(keywords[key].annotation)
            raise FlawlensError(f"The option {spelling} of {name} must be {wanted}, not {value!r}.") from None
    return options


def pretrained_warning(name: str) -> str | None:
    """What to tell a user who asks for the architecture `name` pretrained. None if it can be."""
    if network_class(name).load_pretrained is Network.load_pretrained:
        return f"{name} has no pretrained weights, so it starts from random ones in spite of --pretrained."
    return None


def _keywords(name: str) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(network_class(name), eval_str=True).parameters
    return {key: each for key, each in parameters.items() if each.kind is each.KEYWORD_ONLY}


def _convert(text: str, kind: Any) -> OptionValue:
    if kind is bool:
        return SWITCH_WORDS[text]
    if get_origin(kind) is Literal:
        return {str(choice): choice for choice in get_args(kind)}[text.replace("_", "-")]
    if int(text) < 1:  # every numeric option is a size
        raise ValueError(text)
    return int(text)


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    return "on or off" if kind is bool else "a whole number above 0"
