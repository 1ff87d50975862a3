"""Foreign code runs in supervised child processes, so that its crash or hang harms nothing else."""
