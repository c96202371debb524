"""Writes supported.md from the tracer's registry and the op table: `python -m docs.supported`."""

import random
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from tracer.arrays import dispatch, registry
from tracer.arrays.computing.ufuncs import SCIPY_UFUNCS
from tracer.arrays.encodings import times
from tracer.ir.ops import COMBINERS, OPS
from tracer.python.draws.methods import METHODS

PAGE = Path(__file__).with_suffix(".md")

TEMPLATE = """\
# What compiles

<!-- Written by docs/supported.py. Edit that, then run `python -m docs.supported`. -->

These calls compile for arrays of `bool`, integers, `float16` to `float64`, `complex64` and
`complex128`. Any other call runs in NumPy, and the code [around it](regions.md) still compiles. So
does a listed call with a keyword or a form that we do not handle: `f.explain(*args)` says which.

Sorts and partitions leave ties as NumPy does on the same machine. A heapsort, `np.unique_values`,
weighted quantiles and `linalg.eig` always run in NumPy.

## Operators and indexing

All of Python's operators, in place too. Integers, slices, `...`, `None`, masks and integer arrays
as subscripts, for reading and for writing. `a.flat` can be looped over, indexed and sliced.

## Handlers, patterns and recursion

`try` with `except`, `else` and `finally` compiles, around your own `raise` and around the errors of
compiled code, such as `IndexError`, `KeyError`, `ZeroDivisionError` and `LinAlgError`. A handler
for `KeyboardInterrupt`, `TimeoutError`, `MemoryError` or a warning is a break, and so is a `try`
around a `yield`, or [around a loop](differences.md#python) if a signal could matter to it.
`match` and `:=` compile.

Functions may call themselves and each other, and raise `RecursionError` as in Python. A level may
not change a list that another level made, or recurse inside `np.errstate`.

## Structured arrays

Packed or aligned, with fields that are numbers, dates, arrays or records. A field is a column that
works as any array does, and a record can be read and written in a loop. Whole records can be
indexed, assigned, copied, joined, and made by `np.zeros` and `np.empty`. Sorting or comparing them,
and fields of strings or objects, are breaks. So is a record in a list that a loop fills.

## Dates and durations

`datetime64` and `timedelta64` of any unit, with NaT. Indexing, arithmetic, comparisons and
`np.isnat` compile, and so do:

{times}

## Ufuncs

Every elementwise ufunc of NumPy, with `out`, `where`, `dtype` and `casting`. These have a row in
the op table; the others call NumPy's own loop from inside the fused one:

{ufuncs}

These have a vector routine of our own, for some dtypes and processors:

{routines}

The methods of ufuncs: {ufunc_methods}. A reduction may be vectorised and threaded for:

{combiners}

From `scipy.special`, through SciPy's own loops:

{scipy}

## Functions

{functions}

`np.fromfunction`, `np.piecewise`, `np.ndindex`, `np.ndenumerate`, `np.apply_along_axis`,
`np.polyfit`, `np.vectorize` and the scalar types, such as `np.float32(x)`, compile too.

`sorted` and `list.sort` compile for keys that are real numbers or tuples of them. `as_strided`
compiles if the view stays within its array, and is only read if its elements overlap.

## Random draws

With [NumPy's and Python's own streams](random.md):

{draws}

`default_rng` compiles too, as do the constructors of these classes and of the bit generators.

## SciPy

`scipy.fft` has the same transforms, less `hfft` and `ihfft`. A backend that you set is not asked.
Fewer than 16 lines of more than 512 points run in SciPy, which keeps its plans.

These compile for `float64` and `int64`, with their usual arguments. SciPy runs the call where it
would warn, or has a rule of its own for NaN.

- **Distributions:** `pdf`, `logpdf`, `cdf`, `sf` and `ppf` of `norm`, `expon`, `uniform` and
  `gamma`, frozen or not, and `rvs` of the first three. `cdf`, `sf` and `ppf` of `t` and `chi2`.
  `beta.logpdf` and `cdf`, `poisson.pmf` and `logpmf`, `multivariate_normal.pdf` and `logpdf`.
- **Statistics:** `skew`, `kurtosis` and `zscore`. `linregress` and `pearsonr`, if only the fields
  of their result leave the call.
- **`linalg`:** `norm`. Up to 32 by 32: `inv`, `solve`, `det`, `cholesky`, `cho_factor`, `cho_solve`
  and `solve_triangular`.
- **Sums:** `softmax`, `log_softmax`, `logsumexp`, `trapezoid`, `cumulative_trapezoid`
- **Distances:** `euclidean`, and `cdist` with `euclidean`, `sqeuclidean` or `cityblock`
- **Images, with up to 49 weights:** `ndimage.convolve`, `ndimage.correlate`, `signal.convolve2d`

A `csr_matrix`, `csc_matrix`, `csr_array` or `csc_array` may be passed in, or made from
`(data, indices, indptr)` and a `shape` and then kept inside the function. Its products with dense
vectors and matrices compile, on either side. So do `T`, `diagonal`, `shape`, `nnz`, `dtype` and
those three parts. Sums keep SciPy's order, except that a large CSC matrix is added up in bands of
columns, which threads share.

## Arrays

Attributes:

{attributes}

Methods:

{methods}

## The array API

`x.__array_namespace__()` and `array_api_compat.array_namespace(x)` compile. So does every function
in the main namespace of the 2024.12 standard, under either, except NumPy's own `unique_values`
and `__array_namespace_info__`.
"""

TITLES = {
    "creation": "Creating and converting",
    "grids": "Ranges and grids",
    "matrices": "Diagonals and triangles",
    "attributes": "Questions about shapes and dtypes",
    "views": "Views",
    "reshaping": "Views",
    "strides": "Views",
    "joining": "Joining and splitting",
    "stacking": "Joining and splitting",
    "padding": "Padding and repeating",
    "positions": "Positions",
    "picking": "Positions",
    "pointwise": "Elementwise",
    "comparisons": "Elementwise",
    "reductions": "Reductions and statistics",
    "statistics": "Reductions and statistics",
    "moments": "Reductions and statistics",
    "nans": "NaN and infinity",
    "differences": "Scans and differences",
    "products": "Products and norms",
    "einsum": "Products and norms",
    "algebra": "Products and norms",
    "solvers": "Linear systems and factorisations",
    "factorisations": "Linear systems and factorisations",
    "sorting": "Order",
    "quantiles": "Order",
    "sets": "Sets",
    "binning": "Binning and searching",
    "searching": "Binning and searching",
    "histograms": "Binning and searching",
    "signals": "Signals and polynomials",
    "power_series": "Signals and polynomials",
    "transforms": "Fourier transforms",
    "frequencies": "Fourier transforms",
}
# Listed whatever the version of NumPy, so that the page is the same for all of them.
SINCE_NUMPY_2_0 = {
    "differences": ("cumulative_prod", "cumulative_sum"),
    "products": ("matvec", "vecmat"),
    "stacking": ("unstack",),
}
NAMESPACES = {
    "": np,
    "fft.": np.fft,
    "linalg.": np.linalg,
    "lib.stride_tricks.": np.lib.stride_tricks,
    "polynomial.polynomial.": np.polynomial.polynomial,
}


def listed(names, start=""):
    text = start + ", ".join(f"`{name}`" for name in sorted(set(names)))
    return textwrap.fill(text, 100, subsequent_indent="  " * bool(start), break_on_hyphens=False)


def functions_by_title():
    rows = {id(function): row for function, row in registry.FUNCTIONS.items()}
    found = defaultdict(list)
    for prefix, namespace in NAMESPACES.items():
        for name, function in vars(namespace).items():
            is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
            is_own = not prefix or getattr(function, "__module__", "").startswith(
                f"numpy.{prefix[:3]}"
            )
            if id(function) in rows and is_own and name[0] != "_" and not is_scalar_type:
                row = getattr(rows[id(function)], "func", rows[id(function)])
                found[TITLES[row.__module__.rpartition(".")[2]]].append(prefix + name)
    for family, names in SINCE_NUMPY_2_0.items():
        found[TITLES[family]] += names
    return {title: found[title] for title in TITLES.values()}


def draws_by_generator():
    of_python = {*random.__all__} - {"Random", "SystemRandom", "getstate", "setstate", "randbytes"}
    return {
        "`Generator`": METHODS[np.random.Generator],
        "`RandomState` and `np.random`": METHODS[np.random.RandomState],
        "`random` and `random.Random`": of_python - {"binomialvariate"},  # not in every Python
    }


def page():
    dispatch.load_all()
    functions = (listed(names, f"- **{title}:** ") for title, names in functions_by_title().items())
    return TEMPLATE.format(
        times=listed(times.FUNCTIONS),
        ufuncs=listed(OPS),
        routines=listed(op.name for op in OPS.values() if op.routine or op.complex_routine),
        ufunc_methods=listed(registry.UFUNC_METHODS),
        combiners=listed(op.name for op in COMBINERS),
        scipy=listed(SCIPY_UFUNCS.split()),
        functions="\n".join(functions),
        draws="\n".join(listed(v, f"- **{k}:** ") for k, v in draws_by_generator().items()),
        attributes=listed(registry.PROPERTIES),
        methods=listed(registry.METHODS),
    )


if __name__ == "__main__":
    PAGE.write_text(page())
