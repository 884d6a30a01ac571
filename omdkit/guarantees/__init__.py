"""Replays a stream, finds comparators, and reports how each theorem fares."""
