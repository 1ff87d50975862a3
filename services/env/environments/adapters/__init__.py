"""Other libraries' environments behind the one contract. All of this runs in a child process."""
