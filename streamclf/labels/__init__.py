"""The label pipeline, which joins each label to its message and appends it to the training log."""
