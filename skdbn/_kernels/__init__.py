"""Inner loops: arrays in, arrays out. The only package that imports numba."""
