"""Projects, and who may see or add to them."""
