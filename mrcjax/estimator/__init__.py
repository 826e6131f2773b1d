"""Which pairs an estimated sweep decodes: the gradient screen, and the draw."""
