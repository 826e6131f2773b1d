"""The gradient screen, and which pairs an estimated sweep decodes."""
