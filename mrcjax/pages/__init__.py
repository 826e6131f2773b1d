"""What people look at, a folder for each page. Knows nothing of JAX."""
