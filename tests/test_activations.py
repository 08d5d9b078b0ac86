import array_api_compat.torch
import numpy as np
import pytest
import torch

from grokcheck.networks.activations import ACTIVATIONS
from properties import referee


@pytest.mark.parametrize("xp", [np, array_api_compat.torch], ids=["numpy", "torch"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_and_slopes_are_torchs(name, xp):
    points = np.r_[np.linspace(-9, 9, 73), 0, -1e3, 1e3]
    z = torch.tensor(points, requires_grad=True)
    values = referee.ACTIVATIONS[name](z)
    (slopes,) = torch.autograd.grad(values.sum(), z)
    given = xp.asarray(points.copy())
    np.testing.assert_allclose(ACTIVATIONS[name].slope(xp, given), slopes, atol=1e-14)
    np.testing.assert_allclose(ACTIVATIONS[name](xp, given), values.detach(), atol=1e-14)
    assert (values.detach().abs().numpy() <= ACTIVATIONS[name].reach(np.abs(points))).all()
