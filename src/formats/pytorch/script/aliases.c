// Operators that are other spellings of those that have importers, or a few of those fused. Each is
// written in TorchScript. PyTorch's numbers for types are as in builtins_tensors.c.
#include "formats/pytorch/script/builtins.h"

#define CAST(number) .formula = "(self, non_blocking=False):\n  return torch.to(self, " #number ")"
#define RECTIFIED_CONVOLUTION "torch.conv2d(self, weight, bias, stride, padding, dilation, groups)"
#define CLAMPED                                                                                    \
    "  if torch.__isnot__(low, None):\n"                                                           \
    "    y = torch.clamp_min(y, low)\n"                                                            \
    "  if torch.__isnot__(high, None):\n"                                                          \
    "    y = torch.clamp_max(y, high)\n"                                                           \
    "  return y"

const ImportRow script_aliases_imports[] = {
    {"aten.__getitem__", .formula = "(self, index):\n  return torch.select(self, 0, index)"},
    {"aten._add_relu", .formula = "(self, other, alpha=1):\n"
                                  "  return torch.relu(torch.add(self, other, alpha=alpha))"},
    {"aten._add_relu_", .formula = "(self, other, alpha=1):\n"
                                   "  return torch.relu_(torch.add_(self, other, alpha=alpha))"},
    {"aten._cast_Byte", CAST(0)},
    {"aten._cast_Double", CAST(7)},
    {"aten._cast_Float", CAST(6)},
    {"aten._cast_Half", CAST(5)},
    {"aten._cast_Int", CAST(3)},
    {"aten._cast_Long", CAST(4)},
    {"aten._convolution_mode",
     .formula = "(input, weight, bias, stride, padding, dilation, groups):\n"
                "  return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)"},
    {"aten._dim_arange", .formula = "(like, dim):\n  return torch.arange(torch.size(like, dim))"},
    {"aten._index_put_impl_", .formula =
                                  "(self, indices, values, accumulate=False, unsafe=False):\n"
                                  "  return torch.index_put_(self, indices, values, accumulate)"},
    {"aten.as_tensor", .formula = "(data, dtype=None, device=None):\n"
                                  "  return torch.to(data, device, dtype)"},
    {"aten.cudnn_convolution_add_relu",
     .formula = "(self, weight, z, alpha, bias, stride, padding, dilation, groups):\n"
                "  return torch.relu(torch.add(" RECTIFIED_CONVOLUTION ", z, alpha=alpha))"},
    {"aten.cudnn_convolution_relu", .formula =
                                        "(self, weight, bias, stride, padding, dilation, groups):\n"
                                        "  return torch.relu(" RECTIFIED_CONVOLUTION ")"},
    {"aten.equal", .formula = "(self, other):\n"
                              "  if torch.eq(torch.size(self), torch.size(other)):\n"
                              "    result = bool(torch.all(torch.eq(self, other)))\n"
                              "  else:\n"
                              "    result = False\n"
                              "  return result"},
    {"aten.list_with_default", .formula = "(sizes, defaults):\n  return torch.list(sizes)"},
    {"aten.native_channel_shuffle",
     .formula = "(self, groups):\n  return torch.channel_shuffle(self, groups)"},
    {"prim.abs", .formula = "(self):\n  return torch.abs(self)"},

    // What optimize_for_mobile leaves. The packed weights are a tuple of the arguments.
    {"prepacked.conv2d_clamp_prepack",
     .formula = "(w, b, stride, padding, dilation, groups, low=None, high=None):\n"
                "  return (w, b, stride, padding, dilation, groups, low, high)"},
    {"prepacked.conv2d_clamp_run",
     .formula = "(x, packed):\n"
                "  w, b, stride, padding, dilation, groups, low, high = packed\n"
                "  y = torch.conv2d(x, w, b, stride, padding, dilation, groups)\n" CLAMPED},
    {"prepacked.conv2d_transpose_clamp_prepack",
     .formula = "(w, b, stride, padding, extra, dilation, groups, low=None, high=None):\n"
                "  return (w, b, stride, padding, extra, dilation, groups, low, high)"},
    {"prepacked.conv2d_transpose_clamp_run",
     .formula = "(x, packed):\n"
                "  w, b, stride, padding, extra, dilation, groups, low, high = packed\n"
                "  y = torch.conv_transpose2d(x, w, b, stride, padding, extra, groups, "
                "dilation)\n" CLAMPED},
    {"prepacked.linear_clamp_prepack",
     .formula = "(w, b=None, low=None, high=None):\n  return (w, b, low, high)"},
    {"prepacked.linear_clamp_run", .formula = "(x, packed):\n"
                                              "  w, b, low, high = packed\n"
                                              "  y = torch.linear(x, w, b)\n" CLAMPED},
    {NULL},
};
