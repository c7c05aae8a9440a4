// The boxes in one picture, from JavaScript: node detect.mjs model.onnx card.json photo.jpg
import { readFileSync } from "node:fs";
import ort from "onnxruntime-node";
import sharp from "sharp";

const [model, cardFile, photo] = process.argv.slice(2);
const card = JSON.parse(readFileSync(cardFile, "utf8"));

// Upright RGB, with the long side at the card's input size, padded below and to the right.
const source = (await sharp(photo).metadata()).autoOrient;
const scale = card.input_size / Math.max(source.width, source.height);
const [width, height] = [source.width, source.height].map((side) => Math.round(side * scale));
const padded = (side) => (card.fixed_input ? card.input_size : 32 * Math.ceil(side / 32));
const pixels = await sharp(photo, { autoOrient: true })
  .toColourspace("srgb")
  .removeAlpha()
  .resize(width, height, { fit: "fill", kernel: "linear" })
  .extend({
    right: padded(width) - width,
    bottom: padded(height) - height,
    extendWith: card.fixed_input ? "background" : "mirror",
    background: { r: 114, g: 114, b: 114 },
  })
  .raw()
  .toBuffer();

const session = await ort.InferenceSession.create(model);
const input = new ort.Tensor("uint8", pixels, [1, padded(height), padded(width), 3]);
const { boxes, scores } = await session.run({ pixels: input });

const candidates = [];
scores.data.forEach((confidence, index) => {
  const name = card.classes[index % card.classes.length];
  const row = Math.floor(index / card.classes.length);
  if (confidence >= card.thresholds[name]) {
    candidates.push({ name, confidence, box: Array.from(boxes.data.subarray(4 * row, 4 * row + 4), (x) => x / scale) });
  }
});

const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
function iou(a, b) {
  const shared = area(a.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, b[index])));
  return shared / (area(a) + area(b) - shared);
}

const kept = [];
for (const each of candidates.sort((a, b) => b.confidence - a.confidence)) {
  if (!card.needs_nms || !kept.some((other) => other.name === each.name && iou(other.box, each.box) > 0.5)) {
    kept.push(each);
    console.log(each.name, each.confidence.toFixed(2), each.box.map(Math.round));
  }
}
