// Removing the channels between two quantized layers that no result depends on.
//
// Weight decay leaves many: in MLPerf's person detector, most of those of the later layers.
#pragma once

#include "passes/rewrite.h"

extern const RewriteRule dead_channel_rules[];
