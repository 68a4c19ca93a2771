"""Convolution and pooling, on images of shape (batch, channels, height, width).

A convolution is a two-layer network that sees every patch as a row. `padding` is `"SAME"`,
`"VALID"` or `((top, bottom), (left, right))`. One number serves for a pair of equal ones.
"""

from collections.abc import Mapping
from typing import Any

from fasthgf.backends.frozen.interface import Pair
from fasthgf.checks import whole_number
from fasthgf.model.deep_network import DeepNetwork
from fasthgf.model.pipeline import images
from fasthgf.model.pipeline.composites import PCSequential
from fasthgf.model.pipeline.frozen import EquinoxAdapter, gelu_adapter
from fasthgf.model.pipeline.images import Padding
from fasthgf.model.pipeline.learner import DeepNetworkAdapter
from fasthgf.model.transplant import Keywords, from_conv

__all__ = [
    "avg_pool_adapter",
    "conv_block",
    "conv_output_shape",
    "conv_patch_network",
    "flatten_adapter",
    "from_conv",
    "im2col_adapter",
    "max_pool_adapter",
    "spatial_reshape_adapter",
]


def conv_output_shape(
    in_height: int,
    in_width: int,
    filter_shape: Pair,
    strides: Pair = (1, 1),
    padding: Padding = "SAME",
) -> Pair:
    """The height and width of a convolution's output."""
    size = whole_number("in_height", in_height, 1), whole_number("in_width", in_width, 1)
    patches = images.Patches(filter_shape, strides, padding)
    windows = images.windows_on(size, patches.filter_shape, patches.strides, patches.padding)
    if min(windows.counts) < 1:
        raise ValueError(
            f"filter_shape {windows.filter} is larger than the image, which with its padding is"
            f" {windows.padded}. Use a smaller filter, or padding='SAME'."
        )
    return windows.counts


def im2col_adapter(
    filter_shape: Pair, strides: Pair = (1, 1), padding: Padding = "SAME"
) -> EquinoxAdapter:
    """Images to (batch, positions, features). Features go by channel, filter row and column."""
    return images.Patches(filter_shape, strides, padding)


def spatial_reshape_adapter(height: int, width: int) -> EquinoxAdapter:
    """(batch, positions, channels) to images."""
    return images.SpatialReshape(height, width)


def flatten_adapter(channels: int, height: int, width: int) -> EquinoxAdapter:
    """Images to (batch, channels * height * width)."""
    return images.Flatten(channels, height, width)


def avg_pool_adapter(pool_size: Pair = (2, 2), stride: Pair | None = None) -> EquinoxAdapter:
    """The mean of each window. The stride is by default the size."""
    return images.Pool("avg", pool_size, stride)


def max_pool_adapter(pool_size: Pair = (2, 2), stride: Pair | None = None) -> EquinoxAdapter:
    """The maximum of each window. In a tie, the first takes the error."""
    return images.Pool("max", pool_size, stride)


def conv_patch_network(
    in_features: int,
    out_channels: int,
    key: Any = None,
    strategy: str | None = "he",
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
) -> DeepNetwork:
    """Two layers with a bias, from a patch to its channels.

    The dicts go to the output's `add_layer`, the input's `add_layer` and the constructor.
    """
    net = DeepNetwork(**network_kwargs or {})
    net.add_layer(whole_number("out_channels", out_channels, 1), **leaf_kwargs or {})
    net.add_layer(whole_number("in_features", in_features, 1), **layer_kwargs or {})
    return net.weight_initialisation(strategy, key)


def conv_block(
    in_channels: int,
    out_channels: int,
    in_height: int,
    in_width: int,
    filter_shape: Pair = (3, 3),
    strides: Pair = (1, 1),
    padding: Padding = "SAME",
    pool_size: Pair = (2, 2),
    pool_stride: Pair | None = None,
    pool_kind: str = "avg",
    optimiser: Any = None,
    learning_kind: str = "precision_weighted",
    learning_kwargs: Mapping[str, Any] | None = None,
    update_precisions: bool = False,
    time_step: float = 1.0,
    key: Any = None,
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
    patch_net: DeepNetwork | None = None,
) -> tuple[PCSequential, tuple[int, int, int]]:
    """A convolution, gelu and an `"avg"` or `"max"` pool; and the shape of the images it gives.

    The filters are `patch_net`, by default a new `conv_patch_network`. Their gradient is summed
    over positions, as in backpropagation.
    """
    size = conv_output_shape(in_height, in_width, filter_shape, strides, padding)
    image = whole_number("in_channels", in_channels, 1), int(in_height), int(in_width)
    patches = images.Patches(filter_shape, strides, padding, image)
    pool = images.Pool(pool_kind, pool_size, pool_stride)
    pooled = images.windows_on(size, pool.pool_size, pool.stride, "VALID").counts
    if min(pooled) < 1:
        raise ValueError(
            f"pool_size {pool.pool_size} is larger than the feature map, {size}. For no pooling,"
            " use (1, 1)."
        )
    channels = whole_number("out_channels", out_channels, 1)
    features = image[0] * patches.filter_shape[0] * patches.filter_shape[1]
    if patch_net is None:
        patch_net = conv_patch_network(
            features, channels, key, "he", leaf_kwargs, layer_kwargs, network_kwargs
        )
    elif isinstance(patch_net, DeepNetwork):
        sizes = patch_net.layer_sizes
        if sizes[:1] + sizes[-1:] != [channels, features]:
            raise ValueError(
                f"patch_net has layers {sizes}, but must give {channels} channels from patches of"
                f" {features} values: (outputs, inputs) = {channels, features}."
            )
    settings = (optimiser, learning_kind, learning_kwargs, update_precisions, time_step)
    filters = DeepNetworkAdapter(patch_net, *settings, weight_reuse=size[0] * size[1])
    block = [patches, filters, gelu_adapter(), images.SpatialReshape(*size), pool]
    return PCSequential(block), (channels, *pooled)
