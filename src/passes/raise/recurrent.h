// Turns a Loop that steps RNN, GRU or LSTM cells through a sequence into those operators.
#pragma once

#include "passes/rewrite.h"

extern const RewriteRule recurrent_raising_rules[];
