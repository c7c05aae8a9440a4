from pathlib import Path

from flawlens.datasets.dataset import Dataset
from flawlens.datasets.split import train_and_val
from tests.support import make_sample


def samples_of(class_ids):
    return [make_sample([[0, 0, 9, 9]] * len(ids), ids, name=f"{index}.png") for index, ids in enumerate(class_ids)]


def split(**splits):
    return train_and_val(Dataset(Path(), "yolo", ["a", "b", "c"], splits))


def test_holding_out_is_stratified_and_repeatable():
    samples = samples_of([[0]] * 20 + [[0, 1]] * 2 + [[2]] + [[]] * 10)
    train, val = split(all=samples)
    assert sorted(sample.labels.class_id.tolist() for sample in val) == [[], [], [0], [0], [0], [0], [0, 1]]
    assert set(train) == set(samples) - set(val)
    assert split(all=samples) == (train, val)


def test_no_picture_is_on_both_sides():
    samples = samples_of([[0]] * 10)
    assert split(train=samples, val=samples[:3]) == (samples[3:], samples[:3])
    assert [len(side) for side in split(train=samples, val=samples)] == [8, 2]


def test_copies_stay_on_one_side_and_leaks_are_not_validated():
    samples = samples_of([[0]] * 40)
    copies = [(samples[index].path, samples[index + 1].path) for index in range(39) if index % 4 < 3]
    train, val = train_and_val(Dataset(Path(), "yolo", ["a"], {"all": samples}, copies=copies))
    assert len(val) == 8 and not {int(each.path.stem) // 4 for each in val} & {
        int(each.path.stem) // 4 for each in train
    }
    given = {"train": samples[:30], "val": samples[30:]}
    assert train_and_val(Dataset(Path(), "yolo", ["a"], given, copies=copies)) == (samples[:30], samples[31:])
