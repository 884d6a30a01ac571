"""The search for the comparator u, which theorems use through `omdkit.plugin`."""
