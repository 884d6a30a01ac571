"""Sizes past which input is refused at once. docs/files.md gives the reasons."""

FEATURES = 2**26
MATRIX_FEATURES = 8192
CLASSES = 1000
LINE_BYTES = 2**26
SPEC_BYTES = 2**20
SPEC_DEPTH = 16
CERTIFY_ROWS = 5_000_000
CERTIFY_ENTRIES = 200_000_000
CERTIFY_WORK = 10**11
