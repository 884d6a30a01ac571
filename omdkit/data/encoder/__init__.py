"""The Encoder: the one place where a cell gets its meaning, and a name its number."""
