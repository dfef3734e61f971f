"""Random changes to training scenes."""
