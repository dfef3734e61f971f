"""Speed measurements. Run each as `python -m benchmarks.<name>` on an idle machine."""
