"""Starting the services: one process of any roles, or a whole stack for a data folder."""
