// Running a program in the library, step for step as its generated code does.
#include "codegen/program.h"

// As in the interpreter, a loop that a file makes endless must not hang the caller.
enum { MOST_LOOP_ROUNDS = 10000000 };

typedef struct {
    const Program *program;
    const Tensor *inputs, *outputs;
    char *workspace;
    const Observer *observer;
} Machine;

static const void *address_of(const Machine *machine, Operand operand) {
    const Block *block = operand.block;
    if (!block)
        return NULL;
    const char *starts[] = {
        [SPACE_WORKSPACE] =
            block->space == SPACE_WORKSPACE ? machine->workspace + block->offset : NULL,
        [SPACE_WEIGHTS] = block->data,
        [SPACE_INPUT] = block->space == SPACE_INPUT ? machine->inputs[block->index].data : NULL,
        [SPACE_OUTPUT] = block->space == SPACE_OUTPUT ? machine->outputs[block->index].data : NULL};
    return starts[block->space] + operand.offset;
}

static int32_t status_of(const Machine *machine) {
    const int32_t *status = address_of(machine, machine->program->status);
    return status ? *status : 0;
}

static bool condition_holds(const Machine *machine, const Step *step) {
    const uint8_t *condition = address_of(machine, step->operands[0]);
    return condition && *condition;
}

// Shows a copy, since the memory will be used again, and stores what the observer puts in its
// place.
static void show(const Machine *machine, const Value *value, const Tensor *stored) {
    Tensor copy =
        tensor_allocate(value->graph->context, stored->element, stored->rank, stored->sizes);
    Tensor shown = copy;
    buffer_retain(copy.buffer);
    tensor_assign(&copy, stored);
    machine->observer->observe(machine->observer->user, value, &shown);
    if (shown.data != copy.data)
        tensor_assign(stored, &shown);
    if (shown.buffer != copy.buffer)
        buffer_discard(shown.buffer);
    buffer_release(copy.buffer);
}

// Shows the checkpoints from `index` on that `done` steps have reached, and returns the next one.
static size_t pass_checkpoints(const Machine *machine, size_t index, size_t done) {
    const Program *program = machine->program;
    for (; machine->observer && index < program->checkpoints.count; index++) {
        const Checkpoint *checkpoint = &program->checkpoints.items[index];
        if (checkpoint->step > done)
            break;
        Tensor stored = checkpoint->layout;
        stored.data = address_of(machine, checkpoint->place);
        show(machine, checkpoint->value, &stored);
    }
    return index;
}

static void run_steps(Context *context, const Machine *machine) {
    const Step *steps = machine->program->steps.items;
    size_t count = machine->program->steps.count;
    int64_t rounds = 0;
    for (size_t next = 0, checkpoint = 0; next < count;
         checkpoint = pass_checkpoints(machine, checkpoint, next)) {
        const Step *step = &steps[next++];
        if (step->node)
            node_locate(context, step->node);
        progress(context, "running", (double)next / (double)count);
        if (step->kind == STEP_CALL) {
            KernelCall call = {step->kernel, step->parameters, {0}, step->work};
            for (int i = 0; i < kernel_infos[step->kernel].operand_count; i++)
                call.operands[i] = address_of(machine, step->operands[i]);
            kernel_run(context, &call);
            REQUIRE(context, status_of(machine) != NN_BAD_INDEX, "an index is out of range");
            REQUIRE(context, status_of(machine) == 0, "this input takes a branch that can't run");
        } else if (step->kind == STEP_END && steps[step->partner].kind == STEP_WHILE) {
            REQUIRE(context, ++rounds <= MOST_LOOP_ROUNDS, "a loop has not ended after %d rounds",
                    MOST_LOOP_ROUNDS);
            next = step->partner;
        } else if (step->kind != STEP_END && !condition_holds(machine, step)) {
            next = step->partner + 1;
        }
    }
}

Tensor *program_run(const Program *program, const Tensor *inputs, const Observer *observer) {
    const Graph *graph = program->graph;
    Context *context = graph->context;
    Tensor *dense = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        Type given = type_of_tensor(&inputs[i]);
        REQUIRE(context,
                given.element == input->type.element &&
                    shape_equal(&given.shape, value_shape(input)),
                "the input '%s' must be %s, not %s", input->name, type_text(context, &input->type),
                type_text(context, &given));
        dense[i] = tensor_converted(context, &inputs[i], inputs[i].element);
    }
    Tensor *outputs = NEW_ARRAY(context->arena, Tensor, graph_output_count(graph));
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        int64_t sizes[MAX_RANK];
        shape_required(context, value_shape(output), sizes, "an output's size");
        outputs[i] = tensor_allocate(context, output->type.element, value_rank(output), sizes);
        buffer_retain(outputs[i].buffer);
    }
    Buffer *workspace = program->workspace
                            ? program->workspace
                            : buffer_create(context, (size_t)program->workspace_bytes);
    Machine machine = {program, dense, outputs, workspace->data, observer};
    if (program->status.block)
        memset(machine.workspace + program->status.block->offset, 0, sizeof(int32_t));
    Location location = context->location;
    run_steps(context, &machine);
    for (int i = 0; observer && i < graph_output_count(graph); i++)
        show(&machine, graph_output(graph, i), &outputs[i]);
    context->location = location;
    buffer_discard(workspace);
    return outputs;
}
