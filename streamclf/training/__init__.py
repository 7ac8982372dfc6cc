"""The training pipeline: the training log, which of its labels count, and the learners that follow it."""
