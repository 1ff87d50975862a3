"""What trainers leave in their folders: which files are checkpoints, and what belongs to each."""
