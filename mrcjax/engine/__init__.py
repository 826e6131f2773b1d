"""Windows and conditions → answers, on one host's devices."""
