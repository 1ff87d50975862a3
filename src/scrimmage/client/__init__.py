"""What `scrimmage.connect` returns: jobs, live play and training, all over a gateway's HTTP API."""
