"""Streams of rows from files. docs/files.md says how each format is read."""
