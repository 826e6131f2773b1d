"""The fast engine, with one layout of its rows for CPUs and one for accelerators."""
