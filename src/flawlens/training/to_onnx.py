"""Converting a network to an fp32 ONNX graph, with the signature that every architecture shares."""

import copy
import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from flawlens.core.array_types import Pixels
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card
from flawlens.models.network import Network, seeded, to_images
from flawlens.models.parts.conv import fold
from flawlens.runtime.engines.interface import Outputs

OPSET = 17
TESTED_TORCH = "2.14"  # the newest release that is known to have the tracing exporter


class ExportWrapper(nn.Module):
    """uint8 pixels in; boxes, scores and an embedding out. The embedding is each feature's mean and deviation."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        prediction = self.network(to_images(pixels))
        mean, mean_square = (x.mean(dim=(2, 3)) for x in (prediction.features, prediction.features.square()))
        std = (mean_square - mean.square()).clamp(min=0).sqrt()
        return prediction.boxes, prediction.scores(), torch.cat([mean, std], dim=1)


class TorchEngine:
    """An engine for the runtime's Model that runs a PyTorch `network`, with this `card`, before it is exported."""

    def __init__(self, network: Network, card: Card) -> None:
        self.card, self._wrapped = card, ExportWrapper(network)
        self._device = next(network.parameters()).device

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> Outputs:
        return Outputs(*(output.cpu().numpy() for output in self._wrapped(torch.tensor(pixels, device=self._device))))


def check_export(network: Network, input_size: int) -> None:
    """Export the `network` once before training, so that a PyTorch that cannot do it does not fail at the end."""
    try:
        to_onnx(network, input_size)
    except Exception as error:  # how a later PyTorch will refuse is not known
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise FlawlensError(
            f"PyTorch {torch.__version__} cannot export this model to ONNX, so training has not started ({cause}). "
            f'Flawlens needs its tracing exporter: `pip install "torch=={TESTED_TORCH}.*" torchvision` has it.'
        ) from error


@seeded()  # some blocks fold into new layers; and one export runs at a time
def to_onnx(network: Network, input_size: int) -> onnx.ModelProto:
    """A folded copy of the `network` as an fp32 graph, traced on a square of `input_size` pixels."""
    folded = copy.deepcopy(network).cpu().eval()
    with torch.no_grad():
        fold(folded)
    sides = {} if network.fixed_input else {1: "height", 2: "width"}
    candidates = {0: "batch", 1: "candidates"}
    content = io.BytesIO()
    # The tracing exporter takes under a second and leaves no source paths in the file. It warns that it is old.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            ExportWrapper(folded).eval(),
            (torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8),),
            content,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=list(Outputs._fields),
            dynamic_axes={
                "pixels": {0: "batch", **sides},
                "boxes": candidates,
                "scores": candidates,
                "embedding": {0: "batch"},
            },
            opset_version=OPSET,
            dynamo=False,
        )
    return _unshare_weights(onnx.load_from_string(content.getvalue()))


def _unshare_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter stores equal weights once, behind Identity nodes, which the quantiser takes for activations."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == "Identity" and node.input[0] in stored]:
        own = model.graph.initializer.add()
        own.CopyFrom(stored[node.input[0]])
        own.name = node.output[0]
        model.graph.node.remove(node)
    return model
