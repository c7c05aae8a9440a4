"""Any sequence of actions, undos, restarts and new inspections loses no decision and invents no finding.

The test does not know the rules of a decision. It remembers what the reviewer saw, and checks that it stays so.
"""

import operator
import random
import re
from collections import Counter

import pytest

from flawlens.core.output_folders import read_inspection
from flawlens.core.schemas import review as actions
from flawlens.datasets.formats import read_dataset
from flawlens.inspection.review.apply import read_reviewed
from flawlens.workflows.review import ReviewSession
from tests.reviews import CLASSES, cell, inspect_listed, write_photos
from tests.support import write

PHOTOS = ["000.png", "001.png"]
CANDIDATES = [(0, "Dirt", 0.9), (1, "Dirt", 0.7), (2, "Oil", 0.5), (5, "Dirt", 0.3)]  # the cell first
RULES = "rules: [{severity: 1}, {class: Oil, severity: 3}, {min_px: 30, severity: 4}]"

NAMES = [*CLASSES[:2], "dent"]
BOXES = [cell(0), cell(2), cell(5), cell(15), (4, 4, 60, 30)]
DRAWN = [*((name, cell(number)) for number, name, _ in CANDIDATES), ("dent", cell(15))]
THRESHOLDS = [0.2, 0.4, 0.6, 0.8, 0.95]


def path_of(finding):
    return finding.sightings[0].path


def place_of(finding):
    """Where the model found it: the same in every inspection."""
    box = finding.proposed.box if finding.proposed else finding.sightings[0].box
    return path_of(finding), box[0] // 32, box[1] // 32


def vouched_for(inspection):
    """The confirmed defects, and the fully reviewed photos."""
    confirmed = [each for each in inspection.findings if each.review == "confirmed"]
    defects = Counter((path_of(each), each.class_name, each.sightings[0].box, each.comment) for each in confirmed)
    return defects, {entry.path for entry in inspection.inputs if entry.fully_reviewed}


def worst_severities(inspection):
    counting = [each for each in inspection.findings if each.stands]
    return [max((each.severity for each in counting if path_of(each) == path), default=0) for path in PHOTOS]


def files_in(folder):
    """Without the id and the time of the run."""
    files = {path.name: path.read_bytes() for path in folder.rglob("*.*") if path.name != "review.jsonl"}
    run = rb'"id":"\w{16}","created":"[^"]*"|\d{4}-\d\d-\d\d \d\d:\d\d'
    return {name: re.sub(run, b"", content) for name, content in files.items()}


class Reviewing:
    """A folder under review, the steps that may happen to it, and what must hold after each."""

    def __init__(self, root, rng):
        self.root, self.out, self.choose = root, root / "out", rng.choice
        self.done, self.undone, self.sent = [], [], []  # the first two hold (action, memory before, memory after)
        self.others = {}  # the last that was seen of each dismissed or commented finding of the model, by its place
        write_photos(root / "photos", len(PHOTOS))
        self.run_model(self.choose(THRESHOLDS), 0, self.out)
        self.session, self.second = ReviewSession(self.out), ReviewSession(self.out)
        self.vouched = vouched_for(self.now())

    def run_model(self, threshold, shift, out):
        self.model = threshold, shift
        print("threshold and shift:", self.model)
        found = [([edge + shift for edge in cell(number)], *more) for number, *more in CANDIDATES]
        rules = write(self.root / "rules.yaml", RULES)
        return inspect_listed(self.root / "photos", [found] * 2, out, threshold=threshold, rules=rules, fail_on=3)

    def now(self):
        self.session.refresh()
        return self.session.results.whole()

    def memory(self):
        return self.now(), self.vouched, dict(self.others)

    def send(self, action):
        print(action)
        self.sent.append(action)
        refusals = self.session.save(self.now().id, [action])
        if self.session.tables_understate:  # as the server does
            self.session.write_tables()
        return refusals

    def edit(self, action):
        """Returns the findings afterwards by their ids, or None if it was refused."""
        before = self.memory()
        if self.send(action):
            assert self.now() == before[0]
            return None
        after = self.now()
        self.vouched, own = vouched_for(after), [each for each in after.findings if path_of(each) == action.path]
        in_view = {each.decision for each in before[0].findings if path_of(each) == action.path}
        for place, each in list(self.others.items()):
            may_be_released = each.review == "merged" and isinstance(action, actions.Reject | actions.Reset)
            if each.decision in in_view or (place[0] == action.path and may_be_released):
                del self.others[place]
        self.others |= {place_of(each): each for each in own if each.proposed and each.review != "confirmed"}
        self.done.append((action, before, self.memory()))
        self.undone.clear()

        # It changes only what it names, and what is or was merged with that.
        findings = {each.id: each for each in after.findings}
        named = {getattr(action, "finding", None), getattr(action, "into", None)}
        merges = [each for each in before[0].findings if each.merged_into and path_of(each) == action.path]
        named.update(name for each in merges for name in (each.id, each.merged_into))
        for each in before[0].findings:
            assert each.id in named or findings[each.id] == each
        return findings

    def pick(self):
        """Mostly one that has a decision already, since faults hide where actions meet."""
        findings = self.now().findings
        return self.choose(findings + 3 * [each for each in findings if each.decision])

    def judge(self):
        finding, rejected = self.pick(), self.choose([True, False])
        after = self.edit((actions.Reject if rejected else actions.Confirm)(path_of(finding), finding.id))
        assert after[finding.id].review == ("rejected" if rejected else "confirmed")

    def relabel(self):
        finding, name = self.pick(), self.choose(NAMES)
        after = self.edit(actions.Relabel(path_of(finding), finding.id, name))[finding.id]
        assert (after.class_name, after.sightings, after.review) == (name, finding.sightings, "confirmed")

    def resize(self):
        finding, box = self.pick(), self.choose(BOXES)
        after = self.edit(actions.Resize(path_of(finding), finding.id, box))[finding.id]
        assert (after.class_name, after.sightings[0].box, after.review) == (finding.class_name, box, "confirmed")

    def comment(self):
        finding, text = self.pick(), self.choose(["", "deep", "exit hole"])
        after = self.edit(actions.Comment(path_of(finding), finding.id, text, finding.comment or ""))[finding.id]
        assert (after.comment, after.review, after.sightings) == (text or None, finding.review, finding.sightings)

    def merge(self):
        part = self.pick()
        own = [each for each in self.now().findings if path_of(each) == path_of(part)]
        whole = self.choose(own)
        after = self.edit(actions.Merge(path_of(part), part.id, whole.id))
        assert (after is None) == (whole == part or whole.review == "merged")
        if after:
            assert (after[part.id].merged_into, after[whole.id].review) == (whole.id, "confirmed")

    def reset(self):
        finding = self.pick()
        after = self.edit(actions.Reset(path_of(finding), finding.id))
        assert after[finding.id].review is None if finding.id.startswith("F") else finding.id not in after

    def draw(self):
        path, (name, box) = self.choose(PHOTOS), self.choose(DRAWN)
        expected = self.vouched[0] + Counter([(path, name, box, None)])
        self.edit(actions.Draw(path, name, box))
        assert self.vouched[0] == expected

    def finish(self):
        path, finished = self.choose(PHOTOS), self.choose([True, True, False])
        for each in self.now().findings:
            if finished and path_of(each) == path and not each.review:
                self.edit(actions.Reject(path, each.id))
        self.edit(actions.Finish(path, finished))
        assert (path in self.vouched[1]) == finished

    def restore(self, action, memory):
        assert not self.send(action)
        seen, self.vouched, others = memory
        self.others = dict(others)
        assert self.now() == seen or self.now().id != seen.id

    def undo(self):
        action, before, _ = step = self.done.pop()
        self.restore(actions.Undo(action.id), before)
        self.undone.append(step)

    def redo(self):
        action, _, after = step = self.undone.pop()
        self.restore(actions.Redo(action.id), after)
        self.done.append(step)

    def send_again(self):
        before, in_log = self.now(), self.session.results.review.entries
        repeats = [action for action in self.sent if action.id in in_log]
        assert not self.session.save(before.id, [self.choose(repeats)])
        assert self.now() == before

    def change_writers(self):
        before, self.session, self.second = self.now(), self.second, self.session
        assert self.now() == before

    def restart(self):
        killed, torn = self.choose([True, False]), self.choose([True, False])
        before, log = self.now(), self.out / "review.jsonl"
        if not killed:
            self.session.write_files()
            assert read_inspection(self.out) == before and not (self.out / "OUT-OF-DATE.txt").exists()
        if torn and log.exists():
            log.write_bytes(log.read_bytes() + b'{"action":{"action":"dr')
        self.session = ReviewSession(self.out)
        assert self.now() == before

    def inspect_again(self):
        threshold, shift = self.choose(THRESHOLDS), self.choose([0, 1])  # as another model shifts its boxes
        assert self.run_model(threshold, shift, self.out) == self.now()

    def nothing_is_lost(self):
        inspection = self.now()
        assert vouched_for(inspection) == self.vouched
        for each in inspection.findings:
            if each.id.startswith("F") and (seen := self.others.get(place_of(each))):
                assert (each.review, each.comment) == (seen.review, seen.comment)

    def nothing_is_invented(self):
        findings = self.now().findings
        by_model = [place_of(each) for each in findings if each.id.startswith("F")]
        assert len(set(by_model)) == len(by_model) == 2 * sum(each[2] > self.model[0] for each in CANDIDATES)
        assert all(each.review == "confirmed" for each in findings if each.stands and each.id.startswith("R"))
        counting = {each.id for each in findings if each.stands}
        assert all(each.merged_into in counting for each in findings if each.review == "merged")

    def no_reader_is_misled(self):
        stored, inspection = read_inspection(self.out), self.now()
        assert read_reviewed(self.out) == inspection
        assert all(map(operator.ge, worst_severities(stored), worst_severities(inspection)))
        if stored != inspection:
            assert (stored.verdict, stored.outdated_by) == ("check", "review")
            assert (self.out / "OUT-OF-DATE.txt").exists()

    def train(self):
        dataset, (defects, finished) = read_dataset(self.out), self.vouched
        labels = {
            (each.path.name, dataset.classes[name], tuple(box))
            for each in dataset.splits["all"]
            for name, box in zip(each.labels.class_id, each.labels.xyxy.astype(int).tolist(), strict=True)
        }
        assert {each.path.name for each in dataset.splits["all"]} == finished
        assert labels == {each[:3] for each in defects if each[0] in finished}

    def undoing_everything_gives_the_models_files(self):
        for action, _, _ in reversed(self.done):
            assert not self.send(actions.Undo(action.id))
        self.session.write_files()
        self.run_model(*self.model, self.root / "fresh")
        assert files_in(self.out) == files_in(self.root / "fresh")

    def possible_steps(self):
        """A step that is listed twice is twice as likely."""
        steps = [self.draw, self.finish, self.change_writers, self.restart, *[self.inspect_again] * 3]
        if self.now().findings:
            steps += [*[self.judge, self.merge] * 2, self.relabel, self.resize, self.comment, self.reset]
        steps += [self.undo, self.undo, self.send_again] if self.done else []
        steps += [self.redo] if self.undone else []
        return [*steps, self.train] if self.vouched[1] else steps


@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_loses_a_decision_or_invents_a_finding(tmp_path, seed):
    reviewing = Reviewing(tmp_path, random.Random(seed))
    for _ in range(50):
        step = reviewing.choose(reviewing.possible_steps())
        print(step.__name__)  # pytest shows the sequence if it fails
        step()
        reviewing.nothing_is_lost()
        reviewing.nothing_is_invented()
        reviewing.no_reader_is_misled()
    reviewing.undoing_everything_gives_the_models_files()
