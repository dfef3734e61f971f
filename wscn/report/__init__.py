"""Showing results: tables, curves, pictures, the HTML report and the viewer."""
