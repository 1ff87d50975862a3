"""Lists the packages, which lie in three folders. All else is in pyproject.toml."""

from setuptools import find_packages, setup

# The links in src/scrimmage cannot serve here: a source distribution keeps no links.
OUTSIDE_SRC = ["services*", "shared*"]
outside = [f"scrimmage.{name}" for name in find_packages(include=OUTSIDE_SRC)]
setup(packages=sorted({*find_packages("src"), *outside}))
