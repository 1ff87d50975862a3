"""What an environment is, and every kind that a worker offers."""
