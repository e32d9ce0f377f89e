// The operators of torch.ao's quantized modules, written in TorchScript. Each computes on the real
// numbers of its operands, and quantizes the result. Packed weights are a tuple of the arguments.
#include "formats/pytorch/script/builtins.h"

// A function of `qx` and the other `parameters`. In `result`, `x` has the real numbers.
#define QUANTIZED(parameters, result)                                                              \
    .formula =                                                                                     \
        "(qx, " parameters "):\n  x = torch.dequantize(qx)\n"                                      \
        "  return torch.quantize_per_tensor(" result ", scale, zero_point, ops.prim.dtype(qx))"
#define RELU(result) "torch.relu(" result ")"
#define BINARY(name) "torch." name "(x, torch.dequantize(qy))"
#define CONVOLUTION "ops.helper.convolution(x, packed)"
#define LINEAR "torch.linear(x, torch.dequantize(packed[0]), packed[1])"
#define NORM_PARAMETERS "weight, bias, mean, variance, eps, scale, zero_point"
#define BATCH_NORM "torch.batch_norm(x, weight, bias, mean, variance, False, 0., eps, False)"
#define PACK_CONVOLUTION                                                                           \
    .formula = "(w, b, stride, padding, dilation, groups):\n"                                      \
               "  return (w, b, stride, padding, dilation, False, [0], groups)"
#define PACK_TRANSPOSED                                                                            \
    .formula = "(w, b, stride, padding, extra, dilation, groups):\n"                               \
               "  return (w, b, stride, padding, dilation, True, extra, groups)"

// A recurrent layer whose every product rounds its input to levels of its own, so it is unrolled.
// `step` makes the new `states` from `a` and `b`, the products with the input and with the state.
#define DYNAMIC_LAYERS(first_states, step, results)                                                \
    .formula = "(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, "       \
               "batch_first,\n"                                                                    \
               "    dtype=None, use_dynamic=False):\n"                                             \
               "  axis = int(batch_first)\n"                                                       \
               "  directions = torch.add(int(bidirectional), 1)\n"                                 \
               "  first, last = " first_states ", [[], []]\n"                                      \
               "  for layer in range(num_layers):\n"                                               \
               "    sides = []\n"                                                                  \
               "    for side in range(directions):\n"                                              \
               "      index = torch.add(torch.mul(layer, directions), side)\n"                     \
               "      cell, rows = params[index], []\n"                                            \
               "      states = [first[0][index], first[-1][index]]\n"                              \
               "      ordered = torch.transpose(input, 0, axis)\n"                                 \
               "      products = torch.unbind(ops.helper.cell_product(ordered, cell, 0), 0)\n"     \
               "      if torch.eq(side, 1):\n"                                                     \
               "        torch.reverse(products)\n"                                                 \
               "      for time in range(torch.len(products)):\n"                                   \
               "        a, b = products[time], ops.helper.cell_product(states[0], cell, 1)\n" step \
               "        torch.append(rows, states[0])\n"                                           \
               "      if torch.eq(side, 1):\n"                                                     \
               "        torch.reverse(rows)\n"                                                     \
               "      torch.append(sides, torch.stack(rows, axis))\n"                              \
               "      torch.append(last[0], states[0])\n"                                          \
               "      torch.append(last[1], states[-1])\n"                                         \
               "    input = torch.cat(sides, 2)\n"                                                 \
               "  return (input, " results ")"

const ImportRow script_quantization_imports[] = {
    {"aten.quantized_gru",
     DYNAMIC_LAYERS("[hx]",
                    "        a, b = torch.chunk(a, 3, 1), torch.chunk(b, 3, 1)\n"
                    "        r = torch.sigmoid(torch.add(a[0], b[0]))\n"
                    "        z = torch.sigmoid(torch.add(a[1], b[1]))\n"
                    "        n = torch.tanh(torch.addcmul(a[2], r, b[2]))\n"
                    "        states = [torch.lerp(n, states[0], z)]\n",
                    "torch.stack(last[0])")},
    {"aten.quantized_lstm",
     DYNAMIC_LAYERS("hx",
                    "        i, f, g, o = torch.chunk(torch.add(a, b), 4, 1)\n"
                    "        c = torch.mul(torch.sigmoid(f), states[1])\n"
                    "        c = torch.addcmul(c, torch.sigmoid(i), torch.tanh(g))\n"
                    "        states = [torch.mul(torch.sigmoid(o), torch.tanh(c)), c]\n",
                    "torch.stack(last[0]), torch.stack(last[1])")},
    {"quantized.add", QUANTIZED("qy, scale, zero_point", BINARY("add"))},
    {"quantized.add_relu", QUANTIZED("qy, scale, zero_point", RELU(BINARY("add")))},
    {"quantized.batch_norm", QUANTIZED(NORM_PARAMETERS, BATCH_NORM)},
    {"quantized.batch_norm2d", QUANTIZED(NORM_PARAMETERS, BATCH_NORM)},
    {"quantized.batch_norm2d_relu", QUANTIZED(NORM_PARAMETERS, RELU(BATCH_NORM))},
    {"quantized.batch_norm3d", QUANTIZED(NORM_PARAMETERS, BATCH_NORM)},
    {"quantized.batch_norm3d_relu", QUANTIZED(NORM_PARAMETERS, RELU(BATCH_NORM))},
    {"quantized.batch_norm_relu", QUANTIZED(NORM_PARAMETERS, RELU(BATCH_NORM))},
    {"quantized.cat",
     .formula = "(qx, dim, scale, zero_point):\n"
                "  parts = []\n"
                "  for i in range(torch.len(qx)):\n"
                "    torch.append(parts, torch.dequantize(qx[i]))\n"
                "  if torch.__is__(scale, None):\n"
                "    scale, zero_point = torch.q_scale(qx[0]), torch.q_zero_point(qx[0])\n"
                "  return torch.quantize_per_tensor(torch.cat(parts, dim), scale, zero_point,\n"
                "                                   ops.prim.dtype(qx[0]))"},
    {"quantized.conv1d", QUANTIZED("packed, scale, zero_point", CONVOLUTION)},
    {"quantized.conv1d_prepack", PACK_CONVOLUTION},
    {"quantized.conv1d_relu", QUANTIZED("packed, scale, zero_point", RELU(CONVOLUTION))},
    {"quantized.conv2d", QUANTIZED("packed, scale, zero_point", CONVOLUTION)},
    {"quantized.conv2d_prepack", PACK_CONVOLUTION},
    {"quantized.conv2d_relu", QUANTIZED("packed, scale, zero_point", RELU(CONVOLUTION))},
    {"quantized.conv3d", QUANTIZED("packed, scale, zero_point", CONVOLUTION)},
    {"quantized.conv3d_prepack", PACK_CONVOLUTION},
    {"quantized.conv3d_relu", QUANTIZED("packed, scale, zero_point", RELU(CONVOLUTION))},
    {"quantized.conv_transpose1d", QUANTIZED("packed, scale, zero_point", CONVOLUTION)},
    {"quantized.conv_transpose1d_prepack", PACK_TRANSPOSED},
    {"quantized.conv_transpose2d", QUANTIZED("packed, scale, zero_point", CONVOLUTION)},
    {"quantized.conv_transpose2d_prepack", PACK_TRANSPOSED},
    {"quantized.elu", QUANTIZED("scale, zero_point, alpha=1, gain=1, input_scale=1",
                                "torch.elu(x, alpha, gain, input_scale)")},
    {"quantized.group_norm", QUANTIZED("groups, weight, bias, eps, scale, zero_point",
                                       "torch.group_norm(x, groups, weight, bias, eps)")},
    {"quantized.hardswish", QUANTIZED("scale, zero_point", "torch.hardswish(x)")},
    {"quantized.instance_norm",
     QUANTIZED("weight, bias, eps, scale, zero_point",
               "torch.instance_norm(x, weight, bias, None, None, True, 0., eps, False)")},
    {"quantized.layer_norm", QUANTIZED("shape, weight, bias, eps, scale, zero_point",
                                       "torch.layer_norm(x, shape, weight, bias, eps)")},
    {"quantized.leaky_relu",
     QUANTIZED("slope, inplace, scale, zero_point", "torch.leaky_relu(x, slope)")},
    {"quantized.linear", QUANTIZED("packed, scale, zero_point", LINEAR)},
    {"quantized.linear_dynamic", .formula = "(x, packed, reduce_range=False):\n"
                                            "  x = ops.helper.rounded(x, reduce_range)\n"
                                            "  return " LINEAR},
    {"quantized.linear_dynamic_fp16",
     .formula = "(x, packed):\n"
                "  return torch.linear(x, torch.to(torch.to(packed[0], 5), 6), packed[1])"},
    {"quantized.linear_prepack", .formula = "(w, b=None):\n  return (w, b)"},
    {"quantized.linear_prepack_fp16", .formula = "(w, b=None):\n  return (w, b)"},
    {"quantized.linear_relu", QUANTIZED("packed, scale, zero_point", RELU(LINEAR))},
    {"quantized.linear_relu_dynamic",
     .formula = "(x, packed, reduce_range=False):\n"
                "  return " RELU("ops.quantized.linear_dynamic(x, packed, reduce_range)")},
    {"quantized.matmul", QUANTIZED("qy, scale, zero_point", BINARY("matmul"))},
    {"quantized.mul", QUANTIZED("qy, scale, zero_point", BINARY("mul"))},
    {"quantized.mul_relu", QUANTIZED("qy, scale, zero_point", RELU(BINARY("mul")))},
    {"quantized.relu6", .formula = "(x, inplace=False):\n"
                                   "  if inplace:\n"
                                   "    return torch.relu6_(x)\n"
                                   "  return torch.relu6(x)"},
    {"quantized.sigmoid", QUANTIZED("scale, zero_point", "torch.sigmoid(x)")},
    {"quantized.softmax", QUANTIZED("dim, scale, zero_point", "torch.softmax(x, dim)")},
    {NULL},
};

// A pickled convolution has a version; its settings, after the number of spatial axes; its weights
// and its bias.
static const char restore_convolution[] =
    "(state):\n"
    "  if isinstance(state[0], str):\n"
    "    settings, w, b = torch.tolist(state[1][0]), state[1][1], state[2][0]\n"
    "  else:\n"
    "    settings, w, b = state[1], state[2][1], state[2][2]\n"
    "  lists = []\n"
    "  for i in range(4):\n"
    "    start = torch.add(torch.mul(i, settings[0]), 1)\n"
    "    torch.append(lists, torch.slice(settings, start, torch.add(start, settings[0])))\n"
    "  stride, padding, dilation, extra = lists\n"
    "  return (w, b, stride, padding, dilation, bool(settings[-1]), extra, settings[-2])";

const ImportRow script_quantization_helpers[] = {
    // One along a single axis may have been packed as one along two.
    {"helper.convolution",
     .formula = "(x, packed):\n"
                "  w, b, stride, padding, dilation, transposed, extra, groups = packed\n"
                "  if torch.gt(torch.dim(w), torch.dim(x)):\n"
                "    w = torch.squeeze(torch.dequantize(w), 2)\n"
                "    stride, padding = [stride[-1]], [padding[-1]]\n"
                "    dilation, extra = [dilation[-1]], [extra[-1]]\n"
                "  return torch.convolution(x, torch.dequantize(w), b, stride, padding, dilation,\n"
                "                           transposed, extra, groups)"},
    // To 256 levels, or 128, that span the numbers and zero.
    {"helper.rounded",
     .formula = "(x, reduce_range):\n"
                "  low = torch.clamp_max(torch.min(x), 0)\n"
                "  span = torch.sub(torch.clamp_min(torch.max(x), 0), low)\n"
                "  scale = torch.div(span, [255, 127][int(reduce_range)])\n"
                "  scale = torch.clamp_min(scale, 6.1e-5)\n"
                "  zero = torch.round(torch.div(torch.neg(low), scale))\n"
                "  y = torch.add(torch.round(torch.mul(x, torch.reciprocal(scale))), zero)\n"
                "  return torch.mul(torch.sub(torch.clamp(y, 0, 255), zero), scale)"},
    // A cell has its kind, tensors, reals, integers, and the packed weights for input and state.
    {"helper.cell_product",
     .formula = "(x, cell, which):\n"
                "  if torch.eq(cell[0], 'quantized_fp16'):\n"
                "    return ops.quantized.linear_dynamic_fp16(x, cell[4][which])\n"
                "  return ops.quantized.linear_dynamic(x, cell[4][which], torch.any(cell[3]))"},
    {"quantized.Conv2dPackedParamsBase", .formula = restore_convolution},
    {"quantized.Conv3dPackedParamsBase", .formula = restore_convolution},
    {NULL},
};
