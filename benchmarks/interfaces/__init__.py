"""Every command and Python entry point, with its time and peak memory, at three sizes."""
