"""Playing a stored episode again, to show it."""
