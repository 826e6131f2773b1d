"""Examples → what a model reads: tokens with roles. Knows nothing of JAX."""
