"""False alarms at equal recall, for a detector alone and with a patch classifier's second opinion."""

import argparse

import numpy as np

import flawlens
from flawlens.core.cpu_threads import cores
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.label_matching import UNMATCHED, match
from flawlens.evaluation.metrics import match_classes
from flawlens.evaluation.predictions import predict_samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "detector", "classifier"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.data)
    for title, verify in (("alone", None), ("verified", arguments.classifier)):
        detector = flawlens.load(arguments.detector, verify=verify, streams=cores())
        samples, _ = match_classes(dataset.splits["val"], dataset.classes, detector.card.classes)
        found = [each.found for each in predict_samples(detector, samples)]
        confidence = np.concatenate([each.confidence for each in found])
        correct = np.concatenate([match(*pair) != UNMATCHED for pair in zip(samples, found, strict=True)])
        clean = np.array([not len(sample.labels) for sample in samples])
        strongest = np.array([each.confidence.max(initial=0) for each in found])
        labels, hits, parts = (
            sum(len(each.labels) for each in samples),
            np.sort(confidence[correct]),
            np.sort(strongest[~clean]),
        )
        for recall in (0.5, 0.6, 0.65):
            if (wanted := round(recall * labels)) <= len(hits):
                false = np.count_nonzero(confidence[~correct] >= hits[-wanted])
                print(f"{title}: {wanted} of {labels} defects found, with {false} false boxes")
        for recall in (0.8, 0.9, 0.95):
            wanted = int(np.ceil(recall * len(parts)))
            rejected = np.count_nonzero(strongest[clean] >= parts[-wanted])
            print(f"{title}: {wanted} of {len(parts)} bad parts found, {rejected} of {clean.sum()} clean rejected")


if __name__ == "__main__":
    main()
