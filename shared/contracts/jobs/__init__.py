"""A job once it is admitted: its plan, its rounds and its finished episodes."""
