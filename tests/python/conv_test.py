import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import backplane as bp

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (2, 3, 9, 11)).astype(np.float32)
W = RANDOM.uniform(-1, 1, (4, 3, 3, 2)).astype(np.float32)
BIAS = RANDOM.uniform(-1, 1, 4).astype(np.float32)


def by_definition(x, w, stride=(1, 1), padding=(0, 0)):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *[(each, each) for each in padding]])
    windows = sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, :: stride[0], :: stride[1]]
    return np.einsum("nchwij,kcij->nkhw", windows, w)


def test_it_is_the_sum_over_each_window(backend):
    residual = RANDOM.uniform(-1, 1, (2, 4, 5, 10)).astype(np.float32)
    y = bp.conv(X, W, BIAS, [2, 1], (1, 0), residual=residual, activation="relu", device=backend)
    expected = np.maximum(by_definition(X, W, (2, 1), (1, 0)) + BIAS[:, None, None] + residual, 0)
    assert y.device is bp.device(backend)
    np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.parametrize("shift", range(4))
def test_it_works_in_place_on_arrays_of_any_alignment_and_keeps_channels_last(backend, shift):
    x = np.zeros(X.size + shift, np.float32)[shift:].reshape(2, 9, 11, 3).transpose(0, 3, 1, 2)
    x[:] = X
    y = bp.conv(bp.from_dlpack(x, device=backend, copy=False), W)
    assert y.strides[1] == 1
    np.testing.assert_allclose(y, by_definition(X, W), atol=1e-5)


def test_uneven_padding_gives_onnxs_same_upper():
    x = np.arange(1.0, 17).reshape(1, 1, 4, 4)
    y = bp.conv(x, np.ones((1, 1, 3, 3)), stride=2, padding=0, high_padding=1, device="reference")
    assert y.tolist() == [[[[54, 45], [72, 54]]]]


def test_groups_and_dilation_on_one_axis():
    x = [[[1.0, 2, 3, 4], [10, 20, 30, 40]]]
    assert bp.conv(x, [[[1.0, 1]], [[1, -1]]], dilation=2, groups=2, device="reference").tolist() == [
        [[4, 6], [-20, -20]]
    ]


def test_the_gradients_are_its_adjoints(backend):
    options = {"stride": 2, "padding": 1, "device": backend}
    y = by_definition(X, W, (2, 2), (1, 1))
    dy = RANDOM.uniform(-1, 1, y.shape).astype(np.float32)
    dx = bp.conv_data_gradient(dy, W, X.shape, **options)
    dw, dbias = bp.conv_weights_gradient(X, dy, W.shape, **options)
    np.testing.assert_allclose([np.vdot(dx, X), np.vdot(dw, W)], np.vdot(dy, y), atol=1e-4)
    np.testing.assert_allclose(dbias, dy.sum((0, 2, 3)), atol=1e-5)


def test_arrays_follow_the_tensor_among_the_operands(opaque):
    for y in (bp.conv(X, bp.asarray(W, device=opaque)), bp.conv(X, W, bp.zeros(4, device=opaque))):
        assert y.device is opaque
        np.testing.assert_allclose(y, by_definition(X, W), atol=1e-5)
    with pytest.raises(bp.InvalidInput, match="two devices, reference and queued"):
        bp.conv(bp.asarray(X), bp.asarray(W, device=opaque))


def test_a_backend_that_declines_says_so(mocks):
    with pytest.raises(bp.Unsupported, match="only-heat"):
        bp.conv(X, W, device="only-heat")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"w": W[:, :2]}, bp.InvalidInput, "channels"),
        ({"w": W.astype(np.float64)}, bp.InvalidInput, "f64"),
        ({"x": X[0, 0]}, bp.InvalidInput, "conv"),
        ({"stride": 0}, bp.InvalidInput, "stride"),
        ({"stride": (1, 1, 1)}, bp.InvalidInput, "stride"),
        ({"stride": 1.5}, TypeError, "stride must be an integer"),
        ({"padding": "same"}, TypeError, "padding must be an integer, not 'same'"),
        ({"math": "fast"}, bp.InvalidInput, "use one of 'strict', 'tf32'"),
    ],
)
def test_bad_input_says_what_is_wrong(arguments, error, message):
    with pytest.raises(error, match=message):
        bp.conv(**{"x": X, "w": W, "device": "reference", **arguments})
