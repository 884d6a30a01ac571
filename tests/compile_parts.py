"""Fills the cache with the built-in parts, so that no two test processes compile the same."""

from omdkit.engine.native.loader import load
from omdkit.spec.precompile import for_each_unit, units


def compile_unit(place):
    load(units()[place])


if __name__ == "__main__":
    for_each_unit(compile_unit)
