"""deim-n against the D-FINE and DEIMv2 of `transformers`, on the same inputs and weights."""

import re

import pytest
import torch
from transformers import Deimv2Config, DFineConfig, DFineForObjectDetection
from transformers.loss.loss_deimv2 import Deimv2Loss
from transformers.models.d_fine import modeling_d_fine

from flawlens.models.deim_n import DeimN
from flawlens.models.parts.box_refinement import xyxy_to_cxcywh
from flawlens.training.batches import Batch
from flawlens.training.losses.deim import deim_loss
from flawlens.training.losses.denoising_queries import denoising_targets, make_denoising_queries
from flawlens.training.recipes import Recipe

CLASSES, ROWS, COLUMNS = 3, 256, 288  # 360 cells, so that 300 must be chosen
SIZE_N = {
    "num_labels": CLASSES,
    "backbone_config": {
        "model_type": "hgnet_v2",
        "stem_channels": [3, 16, 16],
        "stage_in_channels": [16, 64, 256, 512],
        "stage_mid_channels": [16, 32, 64, 128],
        "stage_out_channels": [64, 256, 512, 1024],
        "hidden_sizes": [64, 256, 512, 1024],
        "stage_num_blocks": [1, 1, 2, 1],
        "stage_numb_of_layers": [3, 3, 3, 3],
        "use_learnable_affine_block": True,
        "out_indices": [3, 4],
    },
    "freeze_backbone_batch_norms": False,
    "batch_norm_eps": 1e-3,
    "encoder_in_channels": [512, 1024],
    "feat_strides": [16, 32],
    "encode_proj_layers": [1],
    "encoder_hidden_dim": 128,
    "encoder_ffn_dim": 512,
    "hidden_expansion": 0.34,
    "depth_mult": 0.5,
    "d_model": 128,
    "decoder_in_channels": [128, 128],
    "decoder_ffn_dim": 512,
    "decoder_layers": 3,
    "decoder_n_points": [6, 6],
    "num_feature_levels": 2,
    "tie_word_embeddings": False,
}
RENAMED = [  # from our names to theirs, in order
    (r"encoder\.narrow4\.", "encoder_input_proj.0."),
    (r"encoder\.narrow5\.", "encoder_input_proj.1."),
    (r"(input_proj\.\d)\.conv", r"\1.0"),
    (r"(input_proj\.\d)\.norm", r"\1.1"),
    (r"encoder\.attention\.layer", "encoder.aifi.0.layers.0"),
    (r"lateral", "lateral_convs.0"),
    (r"shrink\.(\d)", lambda m: f"downsample_convs.0.conv{int(m[1]) + 1}"),
    (r"top_down", "fpn_blocks.0"),
    (r"bottom_up", "pan_blocks.0"),
    (r"\.enter", ".conv1"),
    (r"\.first\.0", ".csp_rep1"),
    (r"\.first\.1", ".conv2"),
    (r"\.second\.0", ".csp_rep2"),
    (r"\.second\.1", ".conv3"),
    (r"\.mix", ".conv4"),
    (r"main\.0", "conv1"),
    (r"bypass", "conv2"),
    (r"main\.(\d)\.branches\.(\d)", lambda m: f"bottlenecks.{int(m[1]) - 1}.conv{int(m[2]) + 1}"),
    (r"(box|position|feed_forward|edges|quality)\.(\d)", lambda m: f"{m[1]}.layers.{int(m[2]) // 2}"),
    (r"decoder\.proposer\.embed", "enc_output"),
    (r"decoder\.proposer\.classes", "enc_score_head"),
    (r"decoder\.proposer\.box", "enc_bbox_head"),
    (r"decoder\.hint_classes", "denoising_class_embed"),
    (r"position", "query_pos_head"),
    (r"first_box", "pre_bbox_head"),
    (r"attention\.(q|k|v)[a-z]+", r"self_attn.\1_proj"),
    (r"attention\.project", "self_attn.o_proj"),
    (r"attention_norm", "self_attn_layer_norm"),
    (r"reading\.offsets", "encoder_attn.sampling_offsets"),
    (r"reading\.weights", "encoder_attn.attention_weights"),
    (r"gate\.0", "gateway.gate"),
    (r"gate_norm", "gateway.norm"),
    (r"feed_forward", "mlp"),
    (r"final_norm", "final_layer_norm"),
    (r"layers\.(\d)\.classes", r"class_embed.\1"),
    (r"layers\.(\d)\.edges", r"bbox_embed.\1"),
    (r"layers\.(\d)\.quality", r"lqe_layers.\1.reg_conf"),
]


@pytest.fixture(scope="module")
def pair():
    """Our network, with no layer left at zero, and theirs with the same weights."""
    torch.manual_seed(0)
    ours, theirs = DeimN(CLASSES).train(), DFineForObjectDetection(DFineConfig(**SIZE_N)).model.train()
    for projection in theirs.encoder_input_proj:  # these alone do not follow the setting
        projection[1].eps = SIZE_N["batch_norm_eps"]
    for name, layer in theirs.named_modules():  # DEIM is D-FINE with SiLU in every MLP after the encoder
        if isinstance(layer, modeling_d_fine.DFineMLPPredictionHead):  # the same MLP, but with its ReLU fixed
            layer.__class__ = modeling_d_fine.DFineMLP
        if isinstance(layer, modeling_d_fine.DFineMLP) and not name.startswith("encoder."):
            layer.act = torch.nn.SiLU()
    with torch.no_grad():
        for parameter in ours.decoder.parameters():
            parameter += (0.03 if parameter.ndim > 1 else 0.5) * torch.randn_like(parameter)
        theirs.denoising_class_embed.weight[CLASSES] = 0  # the row for padding
        target = dict(theirs.named_parameters())
        backbone = [target.pop(name) for name in list(target) if name.startswith("backbone.")]
        for source, parameter in zip(ours.backbone.parameters(), backbone, strict=True):
            parameter.copy_(source)
        for name, source in ours.named_parameters():
            if not name.startswith("backbone."):
                for pattern, replacement in RENAMED:
                    name = re.sub(pattern, replacement, name)
                target.pop(name)[: len(source)] = source
    assert set(target) == {"decoder.reg_scale", "decoder.up"}  # constants
    return ours, theirs


@pytest.fixture(scope="module")
def batch():
    generator = torch.Generator().manual_seed(1)
    corners = torch.rand(3, 4, 2, generator=generator) * 150
    boxes = torch.cat([corners, corners + 15 + 80 * torch.rand(3, 4, 2, generator=generator)], dim=2)
    class_id = torch.tensor([[0, 2, 1, 1], [-1, -1, -1, -1], [2, 0, -1, -1]])
    pixels = torch.randint(0, 256, (3, ROWS, COLUMNS, 3), generator=generator, dtype=torch.uint8)
    return Batch(pixels, boxes * (class_id >= 0)[..., None], class_id, seed=5)


def images_of(batch):
    return batch.pixels.permute(0, 3, 1, 2) / 255


def their_labels(batch):
    rows = zip(xyxy_to_cxcywh(batch.normalised_boxes()), batch.class_id, strict=True)
    return [{"boxes": boxes[class_id >= 0], "class_labels": class_id[class_id >= 0]} for boxes, class_id in rows]


def their_denoising(batch, embedding):
    return modeling_d_fine.get_contrastive_denoising_training_group(their_labels(batch), CLASSES, 300, embedding)


@torch.no_grad()
def test_backbone_encoder_and_decoder_agree_with_denoising(pair, batch, monkeypatch):
    ours, theirs = pair
    denoising = make_denoising_queries(batch, CLASSES)
    _, _, mask, layout = their_denoising(batch, theirs.denoising_class_embed)
    noised = theirs.denoising_class_embed(denoising.class_id % (CLASSES + 1)), denoising.boxes.logit(), mask, layout
    monkeypatch.setattr(modeling_d_fine, "get_contrastive_denoising_training_group", lambda **_: noised)
    expected, actual = theirs(images_of(batch), labels=their_labels(batch)), ours(images_of(batch), denoising)

    # Two cells whose scores tie may be ranked either way round.
    order = torch.cdist(actual.proposals.boxes.double(), expected.enc_topk_bboxes.double()).argmin(dim=2)
    proposed = expected.enc_topk_logits.take_along_dim(order[..., None], 1)
    torch.testing.assert_close(actual.proposals.logits, proposed, atol=2e-4, rtol=0)
    count = len(denoising.group)
    order = torch.cat([torch.arange(count).expand(3, -1), count + order], dim=1)[..., None]
    for index, stages in enumerate(zip(actual.denoised, actual.stages, strict=True)):
        compared = {"logits": expected.intermediate_logits[:, index]}
        compared["boxes"] = expected.intermediate_reference_points[:, index]
        if index:
            compared["edges"] = expected.intermediate_predicted_corners[:, index - 1]
        for name, value in compared.items():
            joined = torch.cat([getattr(stage, name).flatten(2) for stage in stages], dim=1)
            torch.testing.assert_close(joined, value.take_along_dim(order, 1), atol=2e-4, rtol=0)
    assert (actual.stages[-1].boxes - actual.stages[0].boxes).abs().mean() > 1e-3  # the refinement bears on it


def test_the_positive_denoising_queries_are_where_theirs_are(pair, batch):
    *_, layout = their_denoising(batch, pair[1].denoising_class_embed)
    wanted = denoising_targets(batch, layout["dn_num_split"][0])
    for row, (places, labels) in zip(
        wanted, Deimv2Loss.get_cdn_matched_indices(layout, their_labels(batch)), strict=True
    ):
        assert torch.equal(torch.nonzero(row >= 0)[:, 0], places)
        assert torch.equal(row[places], labels)


def test_every_term_of_the_loss_and_its_gradient_agree(pair, batch):
    ours, theirs = pair
    prediction = ours(images_of(batch), make_denoising_queries(batch, CLASSES))
    terms = deim_loss(prediction, batch, Recipe())

    def described(stages):
        last = stages[-1]
        teacher = {"teacher_corners": last.edges.flatten(2), "teacher_logits": last.logits}
        return [
            {"logits": stage.logits, "pred_boxes": stage.boxes}
            | ({} if stage.edges is None else {"pred_corners": stage.edges.flatten(2), "ref_points": stages[0].boxes})
            | teacher
            for stage in stages
        ]

    *earlier, last = described(prediction.stages)
    outputs = last | {
        "auxiliary_outputs": [
            *earlier,
            {"logits": prediction.proposals.logits, "pred_boxes": prediction.proposals.boxes},
        ],
        "dn_auxiliary_outputs": described(prediction.denoised),
        "denoising_meta_values": their_denoising(batch, theirs.denoising_class_embed)[3],
    }
    config = Deimv2Config(num_labels=CLASSES, focal_loss_gamma=1.5, mal_alpha=None, use_dense_one_to_one=True)
    by_stage = Deimv2Loss(config)(outputs, their_labels(batch))
    heads = [each for name, each in ours.decoder.named_parameters() if re.search("classes|edges|box", name)]
    for name, their_name in {"class": "mal", "l1": "bbox", "giou": "giou", "fgl": "fgl", "ddf": "ddf"}.items():
        expected = sum(value for key, value in by_stage.items() if key.startswith(f"loss_{their_name}"))
        assert expected > 1e-3
        torch.testing.assert_close(terms[name], expected, rtol=1e-4, atol=0)
        gradients = [
            torch.autograd.grad(each, heads, retain_graph=True, materialize_grads=True)
            for each in (terms[name], expected)
        ]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
