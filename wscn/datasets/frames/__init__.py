"""Data sets of images, with depth where there is any."""
