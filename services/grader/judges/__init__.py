"""One judge for each kind of job."""
