"""A small sparse model, and a training loop that runs under any distribution strategy.

Run as a module, it trains under the strategy named on the command line and prints the weights.
"""

import json
import sys

import keras
import numpy as np
import tensorflow as tf

import sparse_lab as sl

WORDS, BATCH = 12, 16


def attend(documents, table, relevance):
    """One logit a document: its words' embeddings, weighted by a softmax of their relevance."""
    rows, words = documents.indices[:, 0], documents.indices[:, 1]
    n = documents.dense_shape[0]
    weights = sl.segment_softmax(sl.gather(relevance, words) * documents.values, rows, n)
    return sl.embedding_bag(table, words, rows, n, weights=weights)


class Attention(keras.layers.Layer):
    def build(self, shape):
        self.table = self.add_weight((WORDS, 1), initializer="zeros")
        self.relevance = self.add_weight((WORDS,), initializer="zeros")

    def call(self, documents):
        return attend(documents, self.table, self.relevance)


def documents_and_labels(count):
    """A document is positive if it holds word 0."""
    words = np.random.default_rng(0).random((count, WORDS)) < 0.3
    return words.astype(np.float32), words[:, :1].astype(np.float32)


def train(strategy):
    with strategy.scope():
        layer, optimizer = Attention(), keras.optimizers.SGD(0.5)
        layer.build(None)
        optimizer.build(layer.weights)

    def step(documents, labels):
        with tf.GradientTape() as tape:
            logits = attend(documents, layer.table, layer.relevance)
            loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)) / BATCH
        optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)

    def batches(context):
        data = tf.data.Dataset.from_tensor_slices(documents_and_labels(BATCH * 4))
        data = data.batch(context.get_per_replica_batch_size(BATCH))
        data = data.shard(context.num_input_pipelines, context.input_pipeline_id)
        return data.map(lambda x, y: (sl.from_dense(x), y))

    run = tf.function(lambda batch: strategy.run(step, batch))
    data = iter(strategy.distribute_datasets_from_function(batches))
    for _ in range(4):
        run(next(data))
    return np.concatenate([weight.numpy().ravel() for weight in layer.weights])


def main(name):
    if name == "mirrored":
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(json.dumps([strategy.num_replicas_in_sync, train(strategy).tolist()]))


if __name__ == "__main__":
    main(sys.argv[1])
