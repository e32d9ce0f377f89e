// The fused layers that torch.nn uses where no gradient is needed, written in TorchScript.
#include "formats/pytorch/script/builtins.h"

// A mask is true where a key is hidden. Of type 0 it is [queries, keys], and otherwise a matrix is
// [batch, keys].
static const char multi_head_attention[] =
    "(query, key, value, embed_dim, num_head, qkv_weight, qkv_bias, proj_weight, proj_bias,\n"
    "    mask=None, need_weights=True, average_attn_weights=True, mask_type=None):\n"
    "  heads = []\n"
    "  for i in range(3):\n"
    "    start = torch.mul(i, embed_dim)\n"
    "    part = torch.linear([query, key, value][i], torch.narrow(qkv_weight, 0, start, "
    "embed_dim),\n"
    "                        torch.narrow(qkv_bias, 0, start, embed_dim))\n"
    "    torch.append(heads, torch.transpose(torch.unflatten(part, 2, [num_head, -1]), 1, 2))\n"
    "  q, k, v = heads\n"
    "  scores = torch.matmul(q, torch.transpose(k, 2, 3))\n"
    "  scores = torch.div(scores, torch.sqrt(torch.size(q, 3)))\n"
    "  allowed = None\n"
    "  if torch.__isnot__(mask, None):\n"
    "    hidden = torch.to(mask, 11)\n"
    "    if torch.eq([torch.dim(mask), torch.eq([mask_type], [0])], [2, False]):\n"
    "      hidden = torch.unsqueeze(torch.unsqueeze(hidden, 1), 1)\n"
    "    scores = torch.masked_fill(scores, hidden, -inf)\n"
    "    allowed = torch.logical_not(hidden)\n"
    "  y = torch.scaled_dot_product_attention(q, k, v, allowed)\n"
    "  y = torch.linear(torch.flatten(torch.transpose(y, 1, 2), 2), proj_weight, proj_bias)\n"
    "  weights = torch.softmax(scores, -1)\n"
    "  if average_attn_weights:\n"
    "    weights = torch.mean(weights, [1])\n"
    "  return (y, weights)";

static const char encoder_layer[] =
    "(src, embed_dim, num_heads, qkv_weight, qkv_bias, proj_weight, proj_bias, use_gelu, "
    "norm_first,\n"
    "    eps, scale_1, shift_1, scale_2, shift_2, weight_1, bias_1, weight_2, bias_2, mask=None,\n"
    "    mask_type=None):\n"
    "  x = src\n"
    "  if norm_first:\n"
    "    x = torch.layer_norm(x, [embed_dim], scale_1, shift_1, eps)\n"
    "  x = torch._native_multi_head_attention(x, x, x, embed_dim, num_heads, qkv_weight, "
    "qkv_bias,\n"
    "      proj_weight, proj_bias, mask, False, False, mask_type)[0]\n"
    "  x = torch.add(x, src)\n"
    "  if norm_first:\n"
    "    y = torch.layer_norm(x, [embed_dim], scale_2, shift_2, eps)\n"
    "  else:\n"
    "    x = torch.layer_norm(x, [embed_dim], scale_1, shift_1, eps)\n"
    "    y = x\n"
    "  y = torch.linear(y, weight_1, bias_1)\n"
    "  if use_gelu:\n"
    "    y = torch.gelu(y)\n"
    "  else:\n"
    "    y = torch.relu(y)\n"
    "  y = torch.add(torch.linear(y, weight_2, bias_2), x)\n"
    "  if norm_first:\n"
    "    return y\n"
    "  return torch.layer_norm(y, [embed_dim], scale_2, shift_2, eps)";

const ImportRow script_attention_imports[] = {
    {"aten._native_multi_head_attention", .formula = multi_head_attention},
    // An encoder asks this before it packs its batch, and needn't do that.
    {"aten._nested_tensor_from_mask_left_aligned", .formula = "(t, mask):\n  return False"},
    {"aten._transformer_encoder_layer_fwd", .formula = encoder_layer},
    {NULL},
};
