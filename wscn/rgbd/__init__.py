"""Frames through 3D: levelling, back-projection and projection, and refinement along edges."""
