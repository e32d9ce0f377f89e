#include "commands.h"

#include <string.h>

static nnf_status convert(nnf_job *job, const Paths *paths) {
    return nnf_convert(job, paths->models[0], paths->output);
}

static nnf_status compute(nnf_job *job, const Paths *paths) {
    return nnf_run(job, paths->models[0], paths->output);
}

static nnf_status verify(nnf_job *job, const Paths *paths) {
    return nnf_verify(job, paths->models[0], paths->models[1]);
}

static nnf_status inspect(nnf_job *job, const Paths *paths) {
    return nnf_inspect(job, paths->models[0]);
}

static nnf_status view(nnf_job *job, const Paths *paths) {
    return nnf_view(job, paths->models[0], paths->models[1], paths->output);
}

static nnf_status ops(nnf_job *job, const Paths *paths) {
    (void)paths;
    return nnf_ops(job);
}

const Command commands[] = {
    {"convert", "MODEL -o OUT", "convert a model, and check the result against it", convert, 1, 1,
     OUTPUT_REQUIRED},
    {"run", "MODEL --data in.npz -o out.npz", "run a model on arrays", compute, 1, 1,
     OUTPUT_OPTIONAL},
    {"verify", "A B | A --data in.npz --expect out.npz",
     "run a model, and compare it with another or with stored outputs", verify, 1, 2, OUTPUT_NONE},
    {"inspect", "MODEL", "show a model's interface, operators and size, and which targets take it",
     inspect, 1, 1, OUTPUT_NONE},
    {"view", "MODEL [OTHER] -o graph.html", "draw a model, or two with the error of each layer",
     view, 1, 2, OUTPUT_REQUIRED},
    {"ops", "[--from FORMAT] [--to FORMAT]", "list the operators that are read and written", ops, 0,
     0, OUTPUT_NONE},
    {NULL},
};

bool describe_flag(size_t index, nnf_flag *flag) {
    // All commands take these.
    static const nnf_flag own[] = {{"json", NULL, "print the result as JSON"},
                                   {"quiet", NULL, "print only errors"}};
    size_t count = sizeof own / sizeof *own;
    if (index >= count)
        return nnf_describe_flag(index - count, flag);
    *flag = own[index];
    return true;
}

bool command_takes(const Command *command, const nnf_flag *flag) {
    return !flag->commands || strstr(flag->commands, command->name);
}
