"""The search for the heads, or the layer × head × zone cells, that a model can do without."""
