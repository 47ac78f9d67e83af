"""Running a kernel of one grid point in the checked mode."""

import numpy as np

import tandem as td

X = np.float32([1, -2, 3, 4])


def run(kernel, *arrays, shape=(), dtype=td.float32, **options):
    return td.pallas_call(kernel, td.ShapeDtypeStruct(shape, dtype), interpret="checked", **options)(*arrays).tolist()


def stored(function, *arrays, **result):
    return run(lambda *refs: td.store(refs[-1], function(*(ref[...] for ref in refs[:-1]))), *arrays, **result)
