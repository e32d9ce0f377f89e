// What a model says about itself, beside its numbers: the entries of graph->metadata.
//
// A *plain* entry is text under a key, and every format with room for such pairs carries all of
// them. The few keys below have a meaning, so a format with a field for one also fills that.
// The other entries belong to one format, and only pass from its reader to its writer.
#pragma once

#include "ir/graph.h"

#define METADATA_LABELS "class_labels" // a JSON list
#define METADATA_IMAGE "image:"        // and an input's name: a PixelScaling, as JSON
#define METADATA_DOC_STRING "doc_string"

// A format's own entries that are none of the file's begin like this.
#define METADATA_KEPT "nnferry/"
// These are followed by a tensor's name: another name that the file gives it, and what the format
// needs to find its own description of it.
#define METADATA_INPUT_ALIAS METADATA_KEPT "input/"
#define METADATA_OUTPUT_ALIAS METADATA_KEPT "output/"
#define METADATA_INPUT_RECORD METADATA_KEPT "input-record/"
#define METADATA_OUTPUT_RECORD METADATA_KEPT "output-record/"
// In words, what the user loses where this format's entries can't go.
#define METADATA_SUMMARY METADATA_KEPT "summary"

// The entry whose name is `prefix` and then `name`, whatever its format; or NULL.
const Metadata *metadata_find(const Graph *graph, const char *prefix, const char *name);
// Its text, or NULL.
const char *metadata_text(const Graph *graph, const char *prefix, const char *name);
void metadata_remove(Graph *graph, const char *prefix, const char *name);
// Adds a plain entry, unless the text is empty or the key is taken.
void metadata_offer(Graph *graph, const char *key, const char *text);
// Adds one for each key of a JSON object. If the text is none, it adds nothing and returns false.
bool metadata_add_object(Graph *graph, Bytes text);
// The plain entries, each key once. The data of each is terminated, and valid UTF-8.
typedef VECTOR(Metadata) MetadataList;
MetadataList metadata_plain(const Graph *graph);
// Whether a plain entry can hold these bytes.
bool bytes_are_plain_text(Context *context, Bytes bytes);

typedef enum { FIELD_DESCRIPTION, FIELD_AUTHOR, FIELD_LICENSE, FIELD_VERSION, FIELD_COUNT } Field;
// The usual key of a field; and the entry that gives it, under that key or another, or NULL.
const char *field_key(Field field);
const Metadata *metadata_field(const Graph *graph, Field field);

// The names of the classes, in their order: METADATA_LABELS, or else Ultralytics' `names`.
Strings metadata_labels(const Graph *graph);
void metadata_set_labels(Graph *graph, Strings labels);
// The lines of a file of labels, without the blanks that end them and the empty ones at the end.
Strings labels_of_file(Context *context, Bytes file);
// The first output that has an axis with a place for each of so many classes, or -1.
int output_of_classes(const Graph *graph, size_t count);

enum { MOST_IMAGE_CHANNELS = 4 };

// A pixel p, from 0 to 255, becomes the real number (p - mean) / deviation. Both are in the model's
// order of channels.
typedef struct {
    double mean[MOST_IMAGE_CHANNELS], deviation[MOST_IMAGE_CHANNELS];
    bool is_bgr;
    bool is_given;         // by the user or by the model, in any part
    const char *mean_file; // that has a mean for each pixel, which nnferry doesn't read; or NULL
} PixelScaling;

#define UNSCALED_PIXELS ((PixelScaling){{0}, {1, 1, 1, 1}})

// What the model declares for an input; it `is_given` only if there is an entry.
PixelScaling metadata_scaling(const Graph *graph, const char *input);
void metadata_set_scaling(Graph *graph, const char *input, const PixelScaling *scaling,
                          int channels);
// As in "BGR pixels, less 104, 117, 123".
const char *scaling_text(Context *context, const PixelScaling *scaling, int channels);
