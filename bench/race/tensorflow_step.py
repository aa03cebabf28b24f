#!/usr/bin/env python3
"""Times one towered GAN step in TensorFlow's graph mode, the engine under tensorpack. Prints one JSON line."""

import argparse
import json
import os
import resource
import statistics
import time

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}

import tensorflow.compat.v1 as tf

# name: (global batch, generator input, image)
SHAPES = {
    "mlp": (64, [64], [784]),
    "dcgan28": (128, [100], [28, 28, 1]),
    "wgan_gp28": (64, [100], [28, 28, 1]),
    "dcgan64": (64, [100], [64, 64, 3]),
    "srgan": (8, [24, 24, 3], [96, 96, 3]),
}
relu, leaky = tf.nn.relu, tf.nn.leaky_relu


class Layers:
    """Names variables by order of use, so that a second pass over one network shares them."""

    def __init__(self, scope: str) -> None:
        self.scope, self.count = scope, 0

    def variable(self, *shape: int, mean: float = 0.0) -> tf.Variable:
        self.count += 1
        with tf.variable_scope(self.scope, reuse=tf.AUTO_REUSE):
            return tf.get_variable(f"v{self.count}", shape, initializer=tf.random_normal_initializer(mean, 0.02))

    def finish(self, x: tf.Tensor, norm: bool) -> tf.Tensor:
        c = x.shape[-1]
        if norm:
            return tf.nn.fused_batch_norm(x, self.variable(c, mean=1), self.variable(c))[0]
        return tf.nn.bias_add(x, self.variable(c))

    def dense(self, x: tf.Tensor, c: int) -> tf.Tensor:
        x = tf.reshape(x, [x.shape[0], -1])
        return self.finish(x @ self.variable(x.shape[1], c), False)

    def project(self, x: tf.Tensor, side: int, c: int) -> tf.Tensor:
        return self.finish(tf.reshape(x @ self.variable(x.shape[1], side * side * c), [-1, side, side, c]), True)

    def conv(self, x: tf.Tensor, c: int, k: int, s: int, norm: bool = False) -> tf.Tensor:
        return self.finish(tf.nn.conv2d(x, self.variable(k, k, x.shape[3], c), s, "SAME"), norm)

    def deconv(self, x: tf.Tensor, c: int, norm: bool = False) -> tf.Tensor:
        n, h, w, i = x.shape
        return self.finish(tf.nn.conv2d_transpose(x, self.variable(4, 4, c, i), [n, 2 * h, 2 * w, c], 2), norm)

    def prelu(self, x: tf.Tensor) -> tf.Tensor:
        return tf.maximum(x, x * self.variable(mean=0.25))


def generator(name: str, x: tf.Tensor) -> tf.Tensor:
    g = Layers("gen")
    if name == "mlp":
        return tf.tanh(g.dense(relu(g.dense(relu(g.dense(x, 256)), 256)), 784))
    if name == "srgan":
        x = skip = g.prelu(g.conv(x, 64, 3, 1))
        for _ in range(8):
            x += g.conv(g.prelu(g.conv(x, 64, 3, 1, True)), 64, 3, 1, True)
        x = skip + g.conv(x, 64, 3, 1, True)
        for _ in range(2):
            x = g.prelu(tf.depth_to_space(g.conv(x, 256, 3, 1), 2))
        return tf.tanh(g.conv(x, 3, 3, 1))
    side, first, rest = (4, 512, [256, 128, 64]) if name == "dcgan64" else (7, 128, [64])
    x = relu(g.project(x, side, first))
    for c in rest:
        x = relu(g.deconv(x, c, True))
    return tf.tanh(g.deconv(x, SHAPES[name][2][-1]))


def discriminator(name: str, x: tf.Tensor) -> tf.Tensor:
    d = Layers("discrim")
    if name == "mlp":
        return d.dense(leaky(d.dense(leaky(d.dense(x, 256)), 256)), 1)
    x = leaky(d.conv(x, 64, 4, 2))
    for c in [128] if name.endswith("28") else [128, 256, 512]:
        x = leaky(d.conv(x, c, 4, 2, name != "wgan_gp28"))
    return d.dense(x, 1)


def tower_costs(name: str, batch: int) -> tuple[tf.Tensor, tf.Tensor]:
    _, source, image = SHAPES[name]
    real, fake = tf.random_uniform([batch, *image], -1, 1), generator(name, tf.random_uniform([batch, *source], -1, 1))
    on_real, on_fake = discriminator(name, real), discriminator(name, fake)
    if name == "wgan_gp28":
        mixed = real + tf.random_uniform([batch, 1, 1, 1]) * (fake - real)
        slope = tf.sqrt(tf.reduce_sum(tf.square(tf.gradients(discriminator(name, mixed), mixed)[0]), [1, 2, 3]))
        return -tf.reduce_mean(on_fake), tf.reduce_mean(on_fake - on_real) + 10 * tf.reduce_mean(tf.square(slope - 1))
    g_loss = tf.reduce_mean(tf.nn.softplus(-on_fake))
    if name == "srgan":
        g_loss = tf.reduce_mean(tf.square(fake - real)) + 1e-3 * g_loss
    return g_loss, 0.5 * tf.reduce_mean(tf.nn.softplus(-on_real) + tf.nn.softplus(on_fake))


def train_op(name: str, towers: int) -> tf.Operation:
    costs = [tower_costs(name, SHAPES[name][0] // towers) for _ in range(towers)]
    step = tf.no_op()
    for scope, per_tower in zip(("gen", "discrim"), zip(*costs, strict=True), strict=True):
        with tf.control_dependencies([step]):
            cost = tf.add_n(per_tower) / towers
            step = tf.train.AdamOptimizer(2e-4, 0.5).minimize(cost, var_list=tf.trainable_variables(scope))
    return step


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=SHAPES)
    parser.add_argument("--towers", type=int, default=1)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    tf.disable_v2_behavior()
    op = train_op(args.workload, args.towers)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        times = []
        for _ in range(args.steps + 3):
            start = time.perf_counter()
            session.run(op)
            times.append(time.perf_counter() - start)
    result = {
        "images_per_s": SHAPES[args.workload][0] / statistics.median(times[3:]),
        "first_step_s": times[0],
        "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    label = {"peer": f"tensorflow x{args.towers}", "workload": args.workload}
    print(json.dumps(label | {k: round(v, 2) for k, v in result.items()}))
