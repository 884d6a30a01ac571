"""`certify`: replays a stream, and reports how each theorem fares."""
