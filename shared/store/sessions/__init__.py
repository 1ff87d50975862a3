"""Live sessions in the store."""
