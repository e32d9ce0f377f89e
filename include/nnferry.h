// nnferry: converts, runs and compares neural-network models.
//
// A job holds the flags of the command line, by the same names, and the outcome of the last command
// that it ran. The library keeps no global state, prints nothing and never exits: separate jobs may
// run on separate threads.
#ifndef NNFERRY_H
#define NNFERRY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define NNF_API __attribute__((visibility("default")))
#else
#define NNF_API
#endif

// The values are the program's exit codes.
typedef enum {
    NNF_OK = 0,
    NNF_BAD_MODEL = 1, // the model can't be read or converted
    NNF_BAD_USAGE = 2,
    NNF_MISMATCH = 3 // the numbers differ
} nnf_status;

typedef struct nnf_job nnf_job;

NNF_API const char *nnf_version(void);

// NULL when memory has run out.
NNF_API nnf_job *nnf_job_create(void);
// Accepts NULL.
NNF_API void nnf_job_destroy(nnf_job *job);

// Adds a flag, named without its dashes, as in nnf_job_set(job, "shape", "x=1,3,224,224").
// `value` is NULL for a switch. Both strings are copied.
NNF_API nnf_status nnf_job_set(nnf_job *job, const char *flag, const char *value);

// Called now and then, on the thread that runs the command. Returning 0 cancels the command.
typedef int (*nnf_progress_handler)(void *user, const char *stage, double fraction);
NNF_API void nnf_job_on_progress(nnf_job *job, nnf_progress_handler handler, void *user);

// The commands. One that doesn't return NNF_OK has written nothing and changed nothing.
NNF_API nnf_status nnf_convert(nnf_job *job, const char *model, const char *output);
// Runs the model on the arrays of the flag "data". `output` is an .npz or .npy file, or NULL.
NNF_API nnf_status nnf_run(nnf_job *job, const char *model, const char *output);
NNF_API nnf_status nnf_verify(nnf_job *job, const char *model, const char *other);
NNF_API nnf_status nnf_inspect(nnf_job *job, const char *model);
// Draws the model, beside `other` unless that is NULL. `output` is an .html, .svg or .dot file.
NNF_API nnf_status nnf_view(nnf_job *job, const char *model, const char *other, const char *output);
NNF_API nnf_status nnf_ops(nnf_job *job);

// The outcome of the last call, as UTF-8 without control codes other than newline. The strings are
// never NULL, and last until the next call on the job.
// Why it failed, or "".
NNF_API const char *nnf_job_error(const nnf_job *job);
// The result for people, and the same as a JSON object.
NNF_API const char *nnf_job_summary(const nnf_job *job);
NNF_API const char *nnf_job_json(const nnf_job *job);

typedef struct {
    const char *name;     // without dashes
    const char *value;    // what the help calls its value, or NULL for a switch
    const char *help;     // one line
    const char *commands; // those that take it, as in "convert run"
    const char *format;   // the format that it belongs to, or NULL
} nnf_flag;

// Describes the flag with this number and returns 1, or returns 0 past the last.
NNF_API int nnf_describe_flag(size_t index, nnf_flag *flag);

#ifdef __cplusplus
}
#endif

#endif
