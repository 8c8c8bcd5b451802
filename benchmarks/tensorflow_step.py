"""Times ResNet50 training steps in TensorFlow on random data: one tf.function, on oneDNN's kernels.

It calls the fused batch norm itself, which Keras 3 no longer does, and leaves XLA to jax_step.py. Explicit
padding would keep the gradients off oneDNN. SAME does the same work, on windows that a stride shifts by one.
"""

import os
from typing import Any

import framework_step as work

# TensorFlow reads this as it is imported, and by default uses oneDNN only on some processors.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
import tensorflow as tf


class ConvNorm:
    def __init__(self, inputs: int, channels: int, side: int, stride: int) -> None:
        self.stride = stride
        deviation = (2 / (channels * side**2)) ** 0.5
        self.kernel = tf.Variable(tf.random.normal((side, side, inputs, channels), stddev=deviation))
        self.scale, self.shift = tf.Variable(tf.ones(channels)), tf.Variable(tf.zeros(channels))
        self.mean, self.variance = tf.Variable(tf.zeros(channels)), tf.Variable(tf.ones(channels))

    def convolve(self, x: Any) -> Any:
        side = self.kernel.shape[0]
        if x.shape[1] >= side:
            return tf.nn.conv2d(x, self.kernel, self.stride, "SAME")
        # With AVX2, oneDNN has only a reference kernel for the gradient of a filter that exceeds the map.
        border = (side // 2, side // 2)
        return tf.nn.conv2d(tf.pad(x, ((0, 0), border, border, (0, 0))), self.kernel, self.stride, "VALID")

    def __call__(self, x: Any) -> Any:
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            self.convolve(x), self.scale, self.shift, epsilon=work.NORM_EPSILON
        )
        self.mean.assign_add(work.NORM_MOMENTUM * (mean - self.mean))
        self.variance.assign_add(work.NORM_MOMENTUM * (variance - self.variance))
        return x


def make_layers() -> list[ConvNorm]:
    layers: list[ConvNorm] = []

    def add_layer(x: Any, channels: int, side: int, stride: int) -> Any:
        layers.append(ConvNorm(x.shape[0], channels, side, stride))
        return tf.zeros(channels)

    # One pixel is enough to find each layer's input channels.
    work.resnet50_features(tf.zeros(3), add_layer, lambda x: x, lambda x: x)
    return layers


def max_pool(x: Any) -> Any:
    return tf.nn.max_pool2d(x, 3, 2, "SAME")


def main() -> None:
    options = work.parse_options(__doc__)
    tf.config.threading.set_intra_op_parallelism_threads(options.threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.random.set_seed(0)
    layers = make_layers()
    matrix = tf.Variable(tf.random.uniform((work.FEATURES, work.CLASSES), -1, 1) / work.FEATURES**0.5)
    bias = tf.Variable(tf.zeros(work.CLASSES))
    weights = [
        matrix,
        bias,
        *(weight for layer in layers for weight in (layer.kernel, layer.scale, layer.shift)),
    ]
    velocities = [tf.Variable(tf.zeros_like(weight)) for weight in weights]
    batch_images = tf.random.normal((options.batch_size, options.image_size, options.image_size, 3))
    batch_labels = tf.random.uniform((options.batch_size,), 0, work.CLASSES, tf.int32)

    def train(images: Any, labels: Any) -> Any:
        remaining = iter(layers)
        with tf.GradientTape() as tape:
            features = work.resnet50_features(images, lambda x, *_: next(remaining)(x), tf.nn.relu, max_pool)
            logits = tf.reduce_mean(features, (1, 2)) @ matrix + bias
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, velocity, gradient in zip(weights, velocities, tape.gradient(loss, weights), strict=True):
            tf.raw_ops.ResourceApplyMomentum(
                var=weight.handle,
                accum=velocity.handle,
                lr=work.LEARNING_RATE,
                grad=gradient + work.WEIGHT_DECAY * weight,
                momentum=work.MOMENTUM,
            )
        return loss

    compiled = tf.function(train, autograph=False)
    parameters = sum(weight.shape.num_elements() for weight in weights)
    work.time_steps(lambda: float(compiled(batch_images, batch_labels)), parameters, options, tf.__version__)


if __name__ == "__main__":
    main()
