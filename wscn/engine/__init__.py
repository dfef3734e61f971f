"""Running things: configs, training, prediction, evaluation and checkpoints."""
