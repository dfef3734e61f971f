"""Running things: training, prediction, evaluation and checkpoints."""
