"""Times ResNet50 training steps in JAX on random data: one jitted step, with donated buffers.

XLA uses every core of the process's affinity, so start it under taskset with --threads of them.
"""

import os
import sys
from typing import Any

import framework_step as work
import jax
import jax.numpy as jnp
import numpy as np

# Each convolution has a filter, a scale and a shift, and the head has a matrix and a bias.
Weights = list[tuple[Any, ...]]
# Each batch norm has a running mean and a running variance.
Statistics = list[tuple[Any, Any]]


def max_pool(x: Any) -> Any:
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)


def initial_state(random: Any) -> tuple[Weights, Statistics]:
    weights: Weights = []
    statistics: Statistics = []

    def add_layer(x: Any, channels: int, side: int, _stride: int) -> Any:
        kernel = random.normal(0, (2 / (channels * side**2)) ** 0.5, (side, side, x.size, channels))
        weights.append((jnp.asarray(kernel, jnp.float32), jnp.ones(channels), jnp.zeros(channels)))
        statistics.append((jnp.zeros(channels), jnp.ones(channels)))
        return np.zeros(channels)

    # One pixel is enough to find each layer's input channels.
    work.resnet50_features(np.zeros(3), add_layer, lambda x: x, lambda x: x)
    matrix = random.uniform(-1, 1, (work.FEATURES, work.CLASSES)) / work.FEATURES**0.5
    weights.append((jnp.asarray(matrix, jnp.float32), jnp.zeros(work.CLASSES)))
    return weights, statistics


def loss_of(weights: Weights, images: Any, labels: Any) -> tuple[Any, Statistics]:
    """Returns the batch's statistics too."""
    statistics: Statistics = []

    def conv_norm(x: Any, _channels: int, side: int, stride: int) -> Any:
        kernel, scale, shift = weights[len(statistics)]
        padding = [(side // 2, side // 2)] * 2
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        # Flax takes the variance from the two moments too, which needs one pass.
        mean = x.mean((0, 1, 2))
        variance = jnp.maximum(jnp.square(x).mean((0, 1, 2)) - jnp.square(mean), 0)
        statistics.append((mean, variance))
        return (x - mean) * (scale * jax.lax.rsqrt(variance + work.NORM_EPSILON)) + shift

    matrix, bias = weights[-1]
    logits = work.resnet50_features(images, conv_norm, jax.nn.relu, max_pool).mean((1, 2)) @ matrix + bias
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean(), statistics


def train(state: tuple[Weights, Weights, Statistics], images: Any, labels: Any) -> tuple[Any, Any]:
    weights, velocity, running = state
    (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights, images, labels)
    velocity = jax.tree.map(
        lambda v, g, w: work.MOMENTUM * v + g + work.WEIGHT_DECAY * w, velocity, gradients, weights
    )
    weights = jax.tree.map(lambda w, v: w - work.LEARNING_RATE * v, weights, velocity)
    running = jax.tree.map(lambda old, new: old + work.NORM_MOMENTUM * (new - old), running, statistics)
    return (weights, velocity, running), loss


def main() -> None:
    options = work.parse_options(__doc__)
    if len(os.sched_getaffinity(0)) > options.threads:
        sys.exit(f"start this under taskset with {options.threads} core(s)")
    random = np.random.default_rng(0)
    weights, statistics = initial_state(random)
    parameters = sum(array.size for array in jax.tree.leaves(weights))
    state = (weights, jax.tree.map(jnp.zeros_like, weights), statistics)
    shape = (options.batch_size, options.image_size, options.image_size, 3)
    images = jnp.asarray(random.normal(size=shape), jnp.float32)
    labels = jnp.asarray(random.integers(work.CLASSES, size=options.batch_size))
    compiled = jax.jit(train, donate_argnums=0)

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(compiled(state, images, labels))
        return float(loss)

    work.time_steps(step, parameters, options, jax.__version__)


if __name__ == "__main__":
    main()
