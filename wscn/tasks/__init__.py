"""What is learned: targets, losses and metrics."""
