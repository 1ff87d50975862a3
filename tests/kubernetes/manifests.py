"""Reads the Kubernetes manifests and Compose's files as plain YAML."""

import yaml

from tests.conftest import ROOT

FOLDER = ROOT / "deploy/kubernetes"


def documents(path):
    return list(yaml.safe_load_all(path.read_text()))


def overlay_settings(overlay):
    """The variables that an overlay puts into the ConfigMap."""
    (kustomization,) = documents(FOLDER / overlay / "kustomization.yaml")
    (generator,) = kustomization["configMapGenerator"]
    return dict(literal.split("=", 1) for literal in generator["literals"])
