"""What the services say to each other and to users. Nothing here does I/O."""
