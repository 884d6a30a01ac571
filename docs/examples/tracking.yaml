# auto, beside two copies of it that forget at different speeds.
mix:
  steady: auto
  slow: {preset: auto, walk: 0.001, walk_intercept: 0.001}
  quick: {preset: auto, walk: 0.1, walk_intercept: 0.1}
