"""All that knows the insides of numba and LLVM. `loader.native` is the way in."""
