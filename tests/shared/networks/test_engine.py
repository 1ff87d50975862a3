"""What a forward pass returns."""

import numpy as np
import pytest
import torch

from scrimmage.shared.networks.graph_engine import GraphEngine

pytestmark = pytest.mark.filterwarnings("ignore")


class TwoHeads(torch.nn.Module):
    def __init__(self, values):
        super().__init__()
        self.policy = torch.nn.Linear(5, 3)
        self.critic = torch.nn.Linear(5, values)

    def forward(self, observations):
        return self.policy(observations), self.critic(observations)


@pytest.mark.parametrize(("name", "values"), [("value", 1), ("value", 2), ("other", 1)])
def test_a_graph_has_a_value_only_if_it_names_one_number_a_row(tmp_path, name, values):
    module = TwoHeads(values)
    observations = torch.randn(21, 5, generator=torch.Generator().manual_seed(0))
    torch.onnx.export(
        module,
        (observations,),
        tmp_path / "model.onnx",
        input_names=["obs"],
        output_names=["logits", name],
        dynamic_axes={"obs": {0: "rows"}},
        dynamo=False,
    )
    engine = GraphEngine((tmp_path / "model.onnx").read_bytes())
    result = engine.forward([observations.numpy()], None)
    logits, value = (output.detach().numpy() for output in module(observations))
    np.testing.assert_allclose(result.outputs, logits, atol=1e-5)
    if (name, values) == ("value", 1):
        np.testing.assert_allclose(result.value, value[:, 0], atol=1e-5)
    else:
        assert result.value is None
