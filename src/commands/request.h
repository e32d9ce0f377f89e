// What the flags ask for. They are parsed before any model is read, so wrong usage fails at once.
// The flags for reading are in load.h, and a format parses its own.
#pragma once

#include "formats/format.h"
#include "passes/pipeline.h"
#include "quantize/quantize.h"
#include "verify/images.h"

typedef struct {
    // The inputs to run on. How an image among them becomes numbers is in `pipeline.interface`.
    const char *data, *calibration; // paths, or NULL

    // The check.
    bool verifies;
    const double *tolerance; // NULL for the usual one
    const char *expected;    // the path of stored outputs, or NULL
    bool lists_layers;

    // The conversion. These are set only if there is a writer.
    const Format *writer;
    Pipeline pipeline;
    const char *dump_path;     // or NULL
    QuantizeRequest *quantize; // NULL without --quantize; it has no samples yet
} Request;

// What --quantize and --ranges call each QuantizeMode and RangeMethod.
extern const char *const quantize_mode_names[], *const range_method_names[];

// The flags that are for C alone, but that `inspect` takes too; ended by NULL.
extern const char *const program_flags[];

// `writer` is NULL for a command that writes no model.
Request request_parse(Context *context, const Options *options, const Format *writer);
