"""What is kept in Redis. Only this package and `runtime` know a key or a script."""
