"""Users' own environments and bots, which whoever starts a worker installs."""
