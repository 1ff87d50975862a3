"""What admission and the graders ask of the running services: their workers and their store."""
