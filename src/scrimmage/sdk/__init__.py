"""What `scrimmage.connect` returns: the HTTP API, live play and training, behind one object."""
