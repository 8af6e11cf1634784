import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisygrad as ng
from noisygrad.execution import partition
from noisygrad.execution.accumulator import create_accumulator, find_gaps
from noisygrad.execution.task import CHUNK_SIZE, Task, compute_task

SEEDS = 2 * CHUNK_SIZE + 77


@pytest.fixture(scope="module")
def summary(small_arguments):
    return ng.simulate(**small_arguments | {"seeds": SEEDS}, keep="summary", threads=1)


def test_summary_describes_the_same_runs(small_arguments, summary):
    runs = ng.simulate(**small_arguments | {"seeds": SEEDS})
    diverged = (runs.values["diverged_at"][:, None] <= runs.study.at[:, None]).sum(axis=-1)
    assert 0 < diverged[0, -1] < SEEDS
    np.testing.assert_array_equal(summary.diverged_count, diverged)
    for metric in runs.study.metrics:
        values, actual = runs.values[metric][1], summary.get_summary(metric)[1]
        np.testing.assert_allclose(actual.mean, values.mean(axis=-1), rtol=1e-12)
        np.testing.assert_allclose(actual.stderr, values.std(axis=-1, ddof=1) / SEEDS**0.5, rtol=1e-9, atol=1e-15)
        np.testing.assert_array_equal(actual.max, values.max(axis=-1))
    for field in ("low", "high", "diverged"):
        np.testing.assert_allclose(summary.estimate()[field], runs.estimate()[field], rtol=1e-9)


def test_bits_depend_on_neither_threads_nor_workers_nor_pauses(
    small_arguments, summary, assert_results_equal, frequent_pauses, computed_steps
):
    arguments = small_arguments | {"seeds": SEEDS, "keep": "summary"}
    assert_results_equal(summary, ng.simulate(**arguments, threads=3))
    assert len(computed_steps) > 3, "no task was paused"
    with ThreadPoolExecutor(2) as pool:
        assert_results_equal(summary, ng.simulate(**arguments, executor=pool))


def test_tasks_can_be_added_in_any_order_and_twice(summary, assert_results_equal):
    spans = [
        (0, 1000),
        (1000, CHUNK_SIZE),
        (CHUNK_SIZE, 2 * CHUNK_SIZE),
        (2 * CHUNK_SIZE, SEEDS - 1),
        (SEEDS - 1, SEEDS),
    ]
    tasks = [compute_task(summary.study, Task((k,), *span), 1, 60, int) for span in spans for k in (0, 1)]
    for order in range(4):
        accumulator = create_accumulator(summary.study)
        for task in random.Random(order).sample(2 * tasks, 2 * len(tasks)):
            accumulator.add_task(task)
        assert accumulator.find_missing_spans() == [(), ()]
        assert_results_equal(summary, accumulator.build_result())


def test_memory_does_not_grow_with_the_seeds(small_arguments):
    def measure_peak_bytes(chunks):
        tracemalloc.start()
        ng.simulate(**small_arguments | {"seeds": chunks * CHUNK_SIZE}, keep="summary", threads=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert measure_peak_bytes(12) < 1.5 * measure_peak_bytes(3)


def test_cells_of_a_sweep_equal_the_same_cells_run_singly(small_arguments):
    arguments = small_arguments | {"optimizer": ng.optimizers.TunedSGD(), "at": [1, 9], "keep": "summary"}
    sweep = ng.simulate(**arguments, over={"steps": [9, 30], "dim": [3, 5]})
    single = ng.simulate(**arguments | {"steps": 30, "problem": ng.problems.DoubleWell(5)})
    for name, array in single.get_summary("gap").to_arrays().items():
        np.testing.assert_array_equal(sweep.get_summary("gap").to_arrays()[name][3], array[0])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["runs", "summary"]),
    st.integers(1, 3 * CHUNK_SIZE),
    st.integers(1, 10**7),
    st.integers(1, 8),
    st.sampled_from([1, 96]),
    st.lists(st.lists(st.integers(0, 3 * CHUNK_SIZE), min_size=2, max_size=2).map(sorted), min_size=6, max_size=6),
)
def test_a_plan_covers_each_missing_run_once(keep, seeds, steps, threads, min_count, done):
    study = ng.Study(
        "Cauchy", "Gaussian", "SGD", seeds=seeds, keep=keep, over={"dim": [1, 900], "steps": [steps, 2e7, 3e7]}
    )
    covered = np.zeros((6, seeds), int)
    for cell, (first, stop) in enumerate(done):
        covered[cell, first:stop] = 1
    for task in partition.plan_tasks(study, [find_gaps([tuple(span)], 0, seeds) for span in done], threads, min_count):
        covered[task.cells, task.first : task.stop] += 1
        assert keep == "runs" or task.first // CHUNK_SIZE == (task.stop - 1) // CHUNK_SIZE
    assert (covered == 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 1e12}, "GB of memory"),
        ({"seeds": 1e12, "executor": ThreadPoolExecutor(1)}, "GB of memory"),
        ({"keep": "summary", "steps": 1e5, "at": range(1, 10**5), "over": {"sigma0": range(999)}}, "GB of memory"),
        ({"executor": "dask"}, "get_executor"),
        ({"threads": 10**6}, "threads"),
        ({"start": ng.starts.Normal(), "over": {"mean": [0, 1]}}, "start.mean"),
    ],
)
def test_infeasible_arguments_are_rejected(small_arguments, change, message):
    with pytest.raises(ng.InputError, match=message):
        ng.simulate(**small_arguments | change)
