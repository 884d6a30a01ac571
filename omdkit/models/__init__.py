"""`Model` is a face over the `Driver`, which takes rows through a `Learner`."""
