// Python definitions for what a framework lacks. A file gets only those that it calls.
#include "formats/python/write/script.h"

#include <string.h>

#define FAKE_QUANTIZE(clip, round, stop_gradient)                                                  \
    "def fake_quantize(x, step, low, high):\n"                                                     \
    "    \"\"\"Round as the quantized model did, but let gradients through.\"\"\"\n"               \
    "    x = " clip "(x, low, high)\n"                                                             \
    "    return x + " stop_gradient "(" round "(x / step) * step - x)\n"

static const struct {
    Framework framework;
    const char *call, *definition;
} helpers[] = {
    {PYTORCH, "fake_quantize(", FAKE_QUANTIZE("torch.clamp", "torch.round", "torch.detach")},
    {KERAS, "fake_quantize(", FAKE_QUANTIZE("ops.clip", "ops.round", "ops.stop_gradient")},
    {TENSORFLOW, "fake_quantize(",
     FAKE_QUANTIZE("tf.clip_by_value", "tf.round", "tf.stop_gradient")},
    {PYTORCH, "repeat_while(",
     "def repeat_while(step, state):\n"
     "    \"\"\"Apply `step` to the state for as long as its first item is true.\"\"\"\n"
     "    while state[0]:\n"
     "        state = step(*state)\n"
     "    return state\n"},
    {PYTORCH, "stable_top_k(",
     "def stable_top_k(x, count, dim, largest, dtype):\n"
     "    \"\"\"Like torch.topk, but of equal values the earlier comes first.\"\"\"\n"
     "    values, indices = torch.sort(x, dim=dim, descending=largest, stable=True)\n"
     "    return values.narrow(dim, 0, count), indices.narrow(dim, 0, count).to(dtype)\n"},
    {PYTORCH, "scatter_nd_reduce(",
     "def scatter_nd_reduce(x, indices, updates, reduction):\n"
     "    places = torch.arange(x.numel(), device=x.device).reshape(x.shape)[indices.unbind(-1)]\n"
     "    flat = x.flatten().scatter_reduce(0, places.flatten(), updates.flatten(), reduction)\n"
     "    return flat.reshape(x.shape)\n"},
    {KERAS, "stable_top_k(",
     "def stable_top_k(x, count, dtype):\n"
     "    values, indices = ops.top_k(x, count)\n"
     "    return values, ops.cast(indices, dtype)\n"},
    {PYTORCH, "non_max_suppression(",
     "def non_max_suppression(boxes, scores, most_overlap, least_score, size):\n"
     "    \"\"\"The chosen boxes' indices, padded to `size`, and their number.\"\"\"\n"
     "    low = torch.minimum(boxes[:, :2], boxes[:, 2:])\n"
     "    high = torch.maximum(boxes[:, :2], boxes[:, 2:])\n"
     "    areas = (high - low).prod(1)\n"
     "    rest = scores.argsort(descending=True, stable=True)\n"
     "    rest = rest[scores[rest] > least_score]\n"
     "    chosen = boxes.new_zeros(size, dtype=torch.int32)\n"
     "    count = 0\n"
     "    while len(rest) and count < size:\n"
     "        best, rest = rest[0], rest[1:]\n"
     "        chosen[count] = best\n"
     "        count += 1\n"
     "        sides = high[rest].minimum(high[best]) - low[rest].maximum(low[best])\n"
     "        shared = sides.clamp(min=0).prod(1)\n"
     "        overlap = shared / (areas[rest] + areas[best] - shared)\n"
     "        rest = rest[~(overlap > most_overlap)]\n"
     "    return chosen, chosen.new_tensor(count)\n"},
    {KERAS, "non_max_suppression(",
     "def non_max_suppression(boxes, scores, most_overlap, least_score, size):\n"
     "    \"\"\"The chosen boxes' indices, padded to `size`, and their number.\"\"\"\n"
     "    low = ops.minimum(boxes[:, :2], boxes[:, 2:])\n"
     "    high = ops.maximum(boxes[:, :2], boxes[:, 2:])\n"
     "    areas = ops.prod(high - low, axis=1)\n"
     "\n"
     "    def choose(alive, chosen, count):\n"
     "        best = ops.cast(ops.argmax(ops.where(alive, scores, float(\"-inf\"))), \"int32\")\n"
     "        sides = ops.minimum(high, high[best]) - ops.maximum(low, low[best])\n"
     "        shared = ops.prod(ops.relu(sides), axis=1)\n"
     "        overlap = shared / (areas + areas[best] - shared)\n"
     "        gone = (overlap > most_overlap) | ops.equal(ops.arange(ops.shape(scores)[0]), best)\n"
     "        chosen = ops.where(ops.equal(ops.arange(size), count), best, chosen)\n"
     "        return alive & ~gone, chosen, count + 1\n"
     "\n"
     "    first = scores > least_score, ops.zeros((size,), \"int32\"), ops.zeros((), \"int32\")\n"
     "    return ops.while_loop(lambda alive, _, n: ops.any(alive) & (n < size), choose, "
     "first)[1:]\n"},
    {TENSORFLOW, "non_max_suppression(",
     "def non_max_suppression(boxes, scores, most_overlap, least_score, size):\n"
     "    \"\"\"The chosen boxes' indices, padded to `size`, and their number.\"\"\"\n"
     "    chosen = tf.image.non_max_suppression(boxes, scores, size, most_overlap, least_score)\n"
     "    return tf.pad(chosen, [(0, size - tf.size(chosen))]), tf.size(chosen)\n"},
    {TENSORFLOW, "layer_normalization(",
     "def layer_normalization(x, scale, bias, axes, epsilon):\n"
     "    mean = tf.reduce_mean(x, axes, keepdims=True)\n"
     "    variance = tf.reduce_mean(tf.square(x - mean), axes, keepdims=True)\n"
     "    x = (x - mean) * tf.math.rsqrt(variance + epsilon)\n"
     "    x = x if scale is None else x * scale\n"
     "    return x if bias is None else x + bias\n"},
    {TENSORFLOW, "BatchNorm(",
     "class BatchNorm(tf.Module):\n"
     "    def __init__(self, channels, axis, epsilon, momentum=0.99):\n"
     "        super().__init__()\n"
     "        self.axis, self.epsilon, self.momentum = axis, epsilon, momentum\n"
     "        self.gamma = tf.Variable(tf.ones(channels))\n"
     "        self.beta = tf.Variable(tf.zeros(channels))\n"
     "        self.moving_mean = tf.Variable(tf.zeros(channels), trainable=False)\n"
     "        self.moving_variance = tf.Variable(tf.ones(channels), trainable=False)\n"
     "\n"
     "    def __call__(self, x, training):\n"
     "        mean, variance = self.moving_mean, self.moving_variance\n"
     "        axes = range(len(x.shape))\n"
     "        if training:\n"
     "            mean, variance = tf.nn.moments(x, [i for i in axes if i != self.axis])\n"
     "            for moving, now in (self.moving_mean, mean), (self.moving_variance, variance):\n"
     "                moving.assign_add((now - moving) * (1 - self.momentum))\n"
     "        shape = [-1 if i == self.axis else 1 for i in axes]\n"
     "        parts = [tf.reshape(v, shape) for v in (mean, variance, self.beta, self.gamma)]\n"
     "        return tf.nn.batch_normalization(x, *parts, self.epsilon)\n"},
};

bool python_mentions(const char *code, const char *word) {
    for (const char *found = strstr(code, word); found; found = strstr(found + 1, word))
        if (found == code || strchr(" ([-", found[-1]))
            return true;
    return false;
}

void python_append_helpers(Script *script, Text *text, const char *code) {
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        if (helpers[i].framework == script->framework && python_mentions(code, helpers[i].call))
            text_format(text, "%s\n\n", helpers[i].definition);
}
