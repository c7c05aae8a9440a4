import os
import threading

import pytest

from flawlens.core import cpu_threads
from flawlens.core.cpu_threads import cores, cpu_quota, limited_to, map_in_order
from flawlens.core.errors import FlawlensError
from tests.support import write


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(cpu_threads, "cpu_quota", lambda: None)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "75000 50000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/app\n", {"pod/cpu.max": "300000 100000\n", "pod/app/cpu.max": "max 100000\n"}, 3),
        ("0::/pod/app\n", {"pod/cpu.max": "300000 100000\n", "pod/app/cpu.max": "800000 100000\n"}, 3),
        ("0::/ours\n", {"theirs/cpu.max": "100000 100000\n"}, None),
        ("5:cpuset:/docker/a1\n4:cpu,cpuacct:/docker/a1\n0::/\n", v1("cpu", 400000), 4),
        ("4:cpu,cpuacct:/batch/job\n", v1("cpu", -1) | v1("cpu/batch/job", 250000), 3),
        ("5:cpuset:/other\n4:cpu:/\n", v1("cpu", -1) | v1("cpu/other", 100000), None),
    ],
)
def test_the_quota_is_the_lowest_of_the_group_and_its_parents(tmp_path, groups, files, expected):
    write(tmp_path / "proc/self/cgroup", groups)
    for name, text in files.items():
        write(tmp_path / "sys/fs/cgroup" / name, text)
    assert cpu_quota(tmp_path) == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cpu_quota(tmp_path) is None


@pytest.mark.usefixtures("many_cores")
@pytest.mark.parametrize(
    ("quota", "threads", "expected"), [(None, None, 64), (2, None, 2), (99, None, 64), (8, 3, 3), (2, 8, 2)]
)
def test_the_lowest_limit_counts(monkeypatch, quota, threads, expected):
    monkeypatch.setattr(cpu_threads, "cpu_quota", lambda: quota)
    with limited_to(threads):
        assert cores() == expected


@pytest.mark.usefixtures("many_cores")
def test_a_limit_holds_for_its_own_workers_and_for_no_other_thread():
    elsewhere = []
    with limited_to(3):
        assert list(map_in_order(lambda _: cores(), range(4), 2)) == [3] * 4
        (other := threading.Thread(target=lambda: elsewhere.append(cores()))).start()
        other.join()
    assert elsewhere == [cores()] == [64]


@pytest.mark.parametrize("threads", [0, -1, 1.5])
def test_a_wrong_number_of_threads_is_refused(threads):
    with pytest.raises(FlawlensError, match="--threads"), limited_to(threads):
        pass
