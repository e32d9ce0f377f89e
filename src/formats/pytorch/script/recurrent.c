// Packed sequences, written in TorchScript. The packed tensor is as PyTorch has it, but its length
// depends on the data. So the padded tensor and the lengths are attached to it, the layers work on
// those, and the packed one is built only if something else reads it.
#include "formats/pytorch/script/builtins.h"

#define LAYERS(name, states)                                                                       \
    {                                                                                              \
        "aten." name,                                                                              \
            .formula =                                                                             \
                "(data, batch_sizes, hx, params, has_biases, layers, dropout, train, both):\n"     \
                "  x, lengths, is_used = ops.helper.attached(data)\n"                              \
                "  y, " states " = torch." name "(x, hx, params, has_biases, layers, dropout,\n"   \
                "      train, both, False, lengths=lengths)\n"                                     \
                "  return (ops.helper.pack(y, lengths, is_used), " states ")"                      \
    }

const ImportRow script_recurrent_imports[] = {
    {"aten._pack_padded_sequence",
     .formula =
         "(input, lengths, batch_first):\n"
         "  x = torch.transpose(input, 0, int(batch_first))\n"
         "  is_used = torch.lt(torch.unsqueeze(torch.arange(torch.size(x, 0)), 1), lengths)\n"
         "  counts = torch.narrow(torch.sum(is_used, [1]), 0, 0, int(torch.max(lengths)))\n"
         "  return (ops.helper.pack(x, lengths, is_used), counts)"},
    {"aten._pad_packed_sequence",
     .formula = "(data, batch_sizes, batch_first, padding_value, total_length):\n"
                "  x, lengths, is_used = ops.helper.attached(data)\n"
                "  for i in range(torch.sub(torch.dim(x), 2)):\n"
                "    is_used = torch.unsqueeze(is_used, -1)\n"
                "  x = torch.masked_fill(x, torch.logical_not(is_used), padding_value)\n"
                "  x = torch.narrow(x, 0, 0, total_length)\n"
                "  return (torch.transpose(x, 0, int(batch_first)), lengths)"},
    {NULL},
};

const ImportRow script_recurrent_helpers[] = {
    {"helper.pack", .formula = "(x, lengths, is_used):\n"
                               "  data = torch.index(x, [is_used])\n"
                               "  return ops.helper.attach(data, (x, lengths, is_used))"},
    LAYERS("gru", "h"),
    LAYERS("lstm", "h, c"),
    LAYERS("rnn_relu", "h"),
    LAYERS("rnn_tanh", "h"),
    {NULL},
};
