"""Limits on memory and cores, and the memory that a study allocates."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import noisygrad as ng
from noisygrad.engine.runtime import ensemble
from noisygrad.execution import batch
from noisygrad.optimizers import SGD, Cosine, Power
from noisygrad.oracles import Gaussian
from noisygrad.problems import DoubleWell, Quadratic
from noisygrad.system import resources
from noisygrad.system.resources import MemoryLimit, count_available_cores, require_memory

MIB = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups and rlimits")

V1_UNLIMITED = 9223372036854771712
V2_MOUNT = "30 25 0:26 / {root} rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
V1_MOUNTS = (
    "31 25 0:27 {group} {root}/memory rw - cgroup cgroup rw,memory\n"
    "32 25 0:28 {group} {root}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 25 0:29 {group} {root}/cpuset rw - cgroup cgroup rw,cpuset\n"
)
# Each has a limit of 500 MiB, of which 100 are used apart from the page cache, and a quota of 2.5 cores.
V2_FILES = {
    "memory.max": 500 * MIB,
    "memory.high": "max",
    "memory.current": 400 * MIB,
    "memory.stat": f"anon {100 * MIB}\nactive_file {100 * MIB}\ninactive_file {200 * MIB}",
    "cpu.max": "250000 100000",
}
V1_FILES = {
    "memory/{}memory.usage_in_bytes": 400 * MIB,
    "memory/{}memory.stat": f"inactive_file 0\nhierarchical_memory_limit {500 * MIB}\ntotal_inactive_file {300 * MIB}",
    "cpu,cpuacct/{}cpu.cfs_quota_us": 250000,
    "cpu,cpuacct/{}cpu.cfs_period_us": 100000,
}
CGROUPS = {
    "v2 container": ("0::/", V2_MOUNT, V2_FILES),
    "v2 memory.high": ("0::/", V2_MOUNT, V2_FILES | {"memory.max": "max", "memory.high": 500 * MIB}),
    "v2 SLURM, limit on an ancestor": (
        "0::/slurm/job_7/step_0",
        V2_MOUNT,
        {f"slurm/job_7/{name}": value for name, value in V2_FILES.items()}
        | {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/step_0/cpu.max": "max 100000"},
    ),
    "v1 container": (
        "4:memory:/docker/abc\n3:cpuset:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        V1_MOUNTS.replace("{group}", "/docker/abc"),
        {name.format(""): value for name, value in V1_FILES.items()},
    ),
    "v1 SLURM, limit on an ancestor": (
        "4:memory:/job_7/step_0\n2:cpu,cpuacct:/job_7/step_0\n0::/",
        V1_MOUNTS.replace("{group}", "/") + V2_MOUNT,
        {name.format("job_7/"): value for name, value in V1_FILES.items()}
        | {"memory/memory.stat": f"hierarchical_memory_limit {V1_UNLIMITED}"}
        | {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000},
    ),
}


@pytest.fixture
def proc_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_PROC_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    resources._read_cpu_quotas.cache_clear()
    yield tmp_path
    resources._read_cpu_quotas.cache_clear()


@linux_only
@pytest.mark.parametrize("name", CGROUPS)
def test_cgroup_limits_apply(proc_directory, monkeypatch, name):
    membership, mounts, files = CGROUPS[name]
    (proc_directory / "cgroup").write_text(membership + "\n")
    (proc_directory / "mountinfo").write_text(mounts.format(root=proc_directory / "fs"))
    for file_name, content in files.items():
        (path := proc_directory / "fs" / file_name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    require_memory(319 * MIB, "The job")
    with pytest.raises(ng.InputError, match=r"0\.42 GB is free in the cgroup"):
        require_memory(321 * MIB, "The job")
    assert count_available_cores() == 3
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    assert count_available_cores() == 2


def test_a_system_without_cgroups_has_no_cgroup_limit(proc_directory):
    assert count_available_cores() == 64
    assert not any("cgroup" in limit.name for limit in resources.read_memory_limits())


@linux_only
def test_affinity_limits_the_cores():
    affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(affinity)})
    try:
        assert count_available_cores() == 1
    finally:
        os.sched_setaffinity(0, affinity)


@linux_only
def test_a_study_above_an_rlimit_is_rejected():
    script = """
import resource, psutil, noisygrad as ng
simulate = ng.simulate
for name, field in ("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data"), ("RLIMIT_RSS", "rss"):
    previous = resource.getrlimit(limit := getattr(resource, name))
    resource.setrlimit(limit, (getattr(psutil.Process().memory_info(), field) + 2**28, previous[1]))
    try:
        simulate("Quadratic", "Gaussian", "SGD", seeds=200_000)
    except ng.InputError as error:
        print(error)
    resource.setrlimit(limit, previous)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.partition("is free under ")[2][:9] for line in lines] == ["ulimit -v", "ulimit -d", "ulimit -m"]


@pytest.mark.parametrize(("counts_untouched_pages", "is_rejected"), [(True, False), (False, True)])
def test_untouched_outputs_are_counted_once(monkeypatch, counts_untouched_pages, is_rejected):
    limit = MemoryLimit("here", 500 * MIB, counts_untouched_pages)
    monkeypatch.setattr(resources, "read_memory_limits", lambda: [limit])
    try:
        require_memory(100 * MIB, "The job", untouched_bytes=900 * MIB)
    except ng.InputError:
        assert is_rejected
    else:
        assert not is_rejected


def test_statistics_that_do_not_fit_are_rejected(monkeypatch):
    monkeypatch.setattr(resources, "read_memory_limits", lambda: [MemoryLimit("here", 100 * MIB)])
    with pytest.raises(ng.InputError, match="statistics of 100,000"):
        ng.stats.Summary.of(np.zeros((100_000, 2)))


def measure_peak_bytes(*parts, **options):
    ng.simulate(*parts, **options | {"steps": 2, "at": None, "seeds": 1})
    tracemalloc.start()
    try:
        ng.simulate(*parts, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def short_spans(monkeypatch):
    monkeypatch.setattr(ensemble, "_MAX_SPAN_STEPS", 8)


def test_a_schedule_longer_than_one_span_stores_only_a_batch_of_runs(short_spans):
    parts, options = (DoubleWell(500), Gaussian(), SGD(0.01, schedule=Cosine())), {"seeds": 8000, "threads": 2}
    one_span, two_spans = (measure_peak_bytes(*parts, steps=steps, at=[1], **options) for steps in (8, 9))
    assert two_spans < one_span + 2 * ensemble._BATCH_BYTES  # the state of all runs is 64 MB


@pytest.mark.parametrize(("name", "computed_count"), [("eta", 1), ("power", 300)])
def test_schedule_factors_are_shared_and_bounded(monkeypatch, name, computed_count):
    lengths, compute_factors = [], Power.compute_factors

    def record_length(self, t, steps):
        if t[0] == 1:
            lengths.append(len(t))
        return compute_factors(self, t, steps)

    monkeypatch.setattr(Power, "compute_factors", record_length)
    options = {"steps": 4000, "seeds": 1, "at": [1], "over": {name: np.linspace(0.5, 1, 300)}}
    ng.simulate(Quadratic(), Gaussian(), SGD(schedule=Power()), **options)
    assert len(lengths) == computed_count and sum(lengths) <= ensemble._MAX_FACTOR_COUNT


@pytest.mark.parametrize(("batch_bytes", "threads"), [(1, 1), (1, 3), (20_000, 2)])
def test_batches_change_no_bit(monkeypatch, batch_bytes, threads):
    optimizers = {"cosine": SGD(0.1, schedule=Cosine()), "diverging": SGD(1e30), "power": SGD(0.1, schedule=Power())}
    options = {"start": np.random.default_rng(0).normal(size=(203, 3)), "seeds": 203, "over": {"steps": [5, 30]}}
    expected = ng.simulate(DoubleWell(3), Gaussian(1, 1), optimizers, **options)
    monkeypatch.setattr(ensemble, "_MAX_SPAN_STEPS", 7)
    monkeypatch.setattr(ensemble, "_BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(ensemble, "_MAX_INLINE_WORK", 0)
    actual = ng.simulate(DoubleWell(3), Gaussian(1, 1), optimizers, threads=threads, **options)
    for name, values in expected.values.items():
        np.testing.assert_array_equal(actual.values[name], values)


@pytest.mark.parametrize(
    ("dim", "schedule", "options"),
    [
        (2, None, {"seeds": 20_000}),
        (2, None, {"seeds": 200_000, "at": [1], "record": "gap"}),
        (20_000, None, {"seeds": 64, "over": {"eta": [0.1, 0.2]}}),
        (20_000, Cosine(), {"seeds": 64}),
        (500, Cosine(), {"seeds": 2000, "at": [1]}),
        (2, Power(), {"seeds": 1, "over": {"power": np.linspace(0.5, 1, 500)}}),
    ],
)
def test_the_check_counts_what_is_allocated(monkeypatch, short_spans, dim, schedule, options):
    sizes = []
    for module in (batch, ensemble):
        monkeypatch.setattr(module, "require_memory", lambda size, *_: sizes.append(size))
    peak_bytes = measure_peak_bytes(DoubleWell(dim), Gaussian(), SGD(0.01, schedule=schedule), steps=10, **options)
    result_bytes, _, workspace_bytes = sizes[-3:]
    assert 0.4 < peak_bytes / (result_bytes + workspace_bytes) < 1.1
