"""Live sessions, in which a client plays one side."""
