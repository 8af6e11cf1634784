import numpy as np
import pytest

import noisygrad as ng
from noisygrad.optimizers import SGD, TunedSGD
from noisygrad.oracles import Gaussian
from noisygrad.problems import Quadratic

QUADRATIC, NOISE = Quadratic([1.0]), Gaussian(1, 0)


def find_row(table, label):
    return next(line for line in table.splitlines() if line.startswith(f"{label}  ")).split()


@pytest.mark.parametrize("keep", ["runs", "summary"])
def test_rows_hold_the_estimate_its_interval_the_median_and_diverged_runs(keep):
    optimizers = {"stable": SGD(0.5), "unstable": SGD(3)}
    result = ng.simulate(QUADRATIC, Gaussian(0, 0), optimizers, steps=1100, seeds=1200, keep=keep)
    mean = f"{4 / 3 / 1100:.4g}"
    assert find_row(repr(result), "stable") == ["stable", mean, f"[{mean},", f"{mean}]", mean, "0"]
    assert find_row(repr(result), "unstable")[-3:] == ["inf", "1,200", "[1]"]
    assert "[1] Unbounded interval: some runs diverged or overflowed." in repr(result)
    assert ("summary" in repr(result)) == (keep == "summary")


def test_final_reads_each_cell_at_its_own_horizon():
    swept = ng.simulate(QUADRATIC, NOISE, TunedSGD(), over={"steps": [50, 10], "sigma0": [1, 2]}, seeds=64)
    alone = ng.simulate(QUADRATIC, Gaussian(2, 0), TunedSGD(), steps=10, seeds=64)
    assert swept.final()["step"].values.tolist() == [50, 10]
    assert swept.final()["mean"].sel(steps=10, sigma0=2) == alone.estimate()["mean"][-1] == alone.final()["mean"]
    assert "nan" not in repr(swept)


def test_a_table_names_the_step_when_a_horizon_was_not_recorded():
    result = ng.simulate(QUADRATIC, NOISE, SGD(0.1), over={"steps": [10, 50]}, at=[8, 50], seeds=64)
    assert find_row(repr(result), "10")[:2] == ["10", "8"]


def test_a_large_sweep_is_shortened_and_its_best_cell_named():
    over = {"eta": np.linspace(1, 32, 32) / 16, "start": np.arange(32.0, 0, -1)}
    result = ng.simulate(QUADRATIC, Gaussian(0, 0), SGD(), over=over, steps=4, seeds=2)
    assert len(repr(result).splitlines()) < 60 and result._repr_html_().count("<tr>") < 45
    assert "1,024 cells" in repr(result) and "0.25, at eta=1, start=1." in repr(result)
    assert len(result.table(rows=None).splitlines()) > 1024


def test_labels_are_escaped():
    labels = ["<script>alert(1)</script>", "1e3", "é\n\x1b[31m"]
    result = ng.simulate(QUADRATIC, NOISE, dict.fromkeys(labels, SGD(0.1)), steps=5, seeds=64)
    assert "<script>" not in result._repr_html_() and result._repr_html_().count("&lt;script&gt;") == 2
    assert find_row(repr(result), "1e3") and find_row(repr(result), r"é\n\x1b[31m") and "\x1b" not in repr(result)


def test_parts_that_did_not_run_in_simd_mode_are_named():
    assert "SGD ran as plain Python" in repr(ng.simulate(QUADRATIC, NOISE, SGD(0.1), steps=2, seeds=2, python=True))
    assert "slower" not in repr(ng.simulate(QUADRATIC, NOISE, SGD(0.1), steps=2, seeds=2))


def test_iterates_alone_still_have_a_repr():
    result = ng.simulate(QUADRATIC, NOISE, SGD(0.1), steps=2, seeds=2, record="w")
    assert "recorded w" in repr(result)
    with pytest.raises(ng.InputError, match="w is a vector"):
        result.table("w")


def test_editing_an_estimate_does_not_change_the_result():
    result = ng.simulate(QUADRATIC, NOISE, SGD(0.1), start=1, steps=2, seeds=2)
    result.estimate()["mean"].values[:] = 0
    assert result.estimate()["mean"][0] == 1


def test_a_loaded_result_reads_and_fits_as_the_saved_one(tmp_path):
    result = ng.simulate(QUADRATIC, NOISE, SGD(0.1), steps=100, seeds=256)
    result.save(tmp_path / "r.nc")
    result.to_csv(tmp_path / "r.csv", "gap")
    loaded = ng.load(tmp_path / "r.nc")
    assert repr(loaded) == repr(result) and repr(ng.rate(loaded)) == repr(ng.rate(result))
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 1 + len(result.study.at)


def test_a_short_decimal_keeps_its_digits():
    over = {"eta": [0.99999, 0.10001, 1 / 3]}
    text = repr(ng.simulate(QUADRATIC, NOISE, SGD(0.1), over=over, steps=2, seeds=8))
    assert find_row(text, "0.99999") and find_row(text, "0.10001") and find_row(text, "0.3333")
