"""Plain torch, on any device: the definition that the compiled backends are tested against."""
