import numpy as np
import pandas as pd
import pytest
import xarray as xr

from accel import kernel

values = np.random.default_rng(0).random((6, 20))
field = xr.DataArray(
    values, {"site": list("abcdef"), "day": np.arange(20)}, name="rain", attrs={"units": "mm"}
)
frame = pd.DataFrame(values.T, pd.date_range("2020", periods=20), list("abcdef"))


def anomaly(x, scale):
    return (x - x.mean(axis=-1, keepdims=True)) * scale


@pytest.mark.parametrize("chunks", [None, {"site": (1, 3, 2)}], ids=["in memory", "on dask"])
def test_apply_ufunc(chunks):
    fast = kernel(anomaly, strict=True)
    data = field.chunk(chunks) if chunks else field
    want, got = (
        xr.apply_ufunc(
            f,
            data,
            kwargs={"scale": 2.0},
            input_core_dims=[["day"]],
            output_core_dims=[["day"]],
            dask="parallelized",
            output_dtypes=[float],
        )
        for f in (anomaly, fast)
    )
    assert got.chunks == data.chunks
    xr.testing.assert_allclose(got.compute(), want.compute(), rtol=0, atol=1e-14)
    assert got.name == "rain" and sum(fast.cache_info()[:2]) >= (3 if chunks else 1)


def test_apply_ufunc_infers_the_dtype_and_broadcasts_a_dataset():
    fast = kernel(lambda a, b: a * a + b, strict=True)
    data = xr.Dataset({"rain": field, "snow": field.astype("f4")}).chunk(day=7)
    got = xr.apply_ufunc(fast, data, field.isel(day=0, drop=True), dask="parallelized")
    xr.testing.assert_equal(got.compute(), data * data + field.isel(day=0, drop=True))


@pytest.mark.parametrize(
    ("data", "other", "assert_identical"),
    [
        (frame["a"], frame["b"][::-1], pd.testing.assert_series_equal),
        (frame, frame[list("fedcba")], pd.testing.assert_frame_equal),
        (field, field.T[2:], xr.testing.assert_identical),
        (field.to_dataset(), field.T, xr.testing.assert_identical),
    ],
    ids=["Series", "DataFrame", "DataArray", "Dataset"],
)
def test_objects_passed_directly_keep_and_align_their_labels(data, other, assert_identical):
    def f(x, y):
        z = np.sqrt(x) * 2 + y
        return z - z.mean()

    fast = kernel(f)
    assert type(fast(values, values)) is np.ndarray
    for _ in range(3):
        assert_identical(fast(data, other), f(data, other))


def test_the_arrays_inside_are_compiled():
    @kernel
    def label(frame):
        x = frame["a"].to_numpy()
        y = (x * x + 1) / (x + 2)
        return pd.Series(y, frame.index, name="y")

    for _ in range(2):
        pd.testing.assert_series_equal(label(frame), label.__wrapped__(frame), check_exact=True)
    assert label.cache_info().compiles + label.cache_info().disk_hits == 1
