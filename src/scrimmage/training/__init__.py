"""Helpers for a user's own training loop. Scrimmage's trainers are in `client.training`."""
