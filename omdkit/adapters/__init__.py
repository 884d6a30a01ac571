"""omdkit inside other libraries: `sklearn`, `river` and `dask`. Each needs its own extra."""
