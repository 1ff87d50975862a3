"""What one process sends to another."""
