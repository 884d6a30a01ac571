"""Takes a model's rows through its engine: classes, new features and bad rows."""
