"""How results are shown to people: as tables, plots, images and files."""
