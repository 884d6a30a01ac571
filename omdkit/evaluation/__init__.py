"""How well models do on a stream: metrics, a training run's record, and `compare`."""
