// Choosing the layers that take turns on bands of rows, as kernels/band.h describes.
//
// A *group* is a run of steps in one loop. A tensor that only its group uses is then held in part,
// and no row is computed twice. The steps are divided into groups by dynamic programming: at the
// least cost in time, among the divisions that stay within a goal for the memory.
#include "codegen/lowering.h"

// Without a goal of the user's, a group is at most an inverted residual block with what precedes
// it.
enum { LONGEST_GROUP = 24, USUAL_GROUP = 4, MOST_DOUBLINGS = 6 };

// Costs, in the time that a byte takes to go to a farther cache and back.
#define COST_OF_A_CALL 4000.0
#define COST_OF_A_WEIGHT_BYTE 0.1 // that is read again in each round
#define COST_OF_A_KEPT_BYTE 0.3

typedef struct {
    NnBand band;
    int64_t base, held_rows; // of its result, of which no rows are held if it is whole
} Member;

typedef struct {
    size_t first, count;
    int64_t step, rounds; // the step is the last member's, and 0 for a step that runs by itself
    Member members[LONGEST_GROUP];
    int64_t memory; // the most of the workspace that is in use
    double cost;
} Group;

typedef struct {
    const Program *program;
    const Step *steps;
    int64_t *alive, *born; // bytes of the workspace at each step, and those that start there
} Planner;

int step_band_operand(const Step *step, int tensor) {
    int last = kernel_infos[step->kernel].operand_count - 1;
    int index = tensor == NN_BAND_X ? 0 : tensor == NN_BAND_Y ? last : last > 1 ? last - 1 : -1;
    return index >= 0 && step->operands[index].block ? index : -1;
}

static const Operand *result_of(const Step *step) {
    return &step->operands[kernel_infos[step->kernel].operand_count - 1];
}

// How many pixels a row of the result has, if the geometry has them all in one; else 0.
static int64_t flat_width(const Step *step) {
    const NnGeometry *shape = step->parameters;
    return shape->height.output == 1 ? shape->width.output / step->height : 0;
}

// How a step sees one of its tensors.
typedef struct {
    int64_t height, row_bytes, width, pixel;
} Picture;

static Picture picture_of(const Step *step, int tensor) {
    const NnGeometry *shape = step->parameters;
    bool is_x = tensor == NN_BAND_X;
    NnPitch pitch = is_x ? shape->x : shape->y;
    int64_t flat = flat_width(step);
    int64_t size = (int64_t)element_size((is_x ? step->operands : result_of(step))->element);
    return (Picture){is_x && !flat ? shape->height.input : step->height,
                     size * (flat ? flat * pitch.pixel : pitch.row),
                     flat   ? flat
                     : is_x ? shape->width.input
                            : shape->width.output,
                     pitch.pixel};
}

// Which of a reader's tensors is the writer's result, row for row; -1 if the operand is none such.
static int tensor_read_from(const Step *reader, int operand, const Step *writer) {
    for (int tensor = 0; tensor < NN_BAND_TENSORS; tensor++) {
        if (tensor == NN_BAND_Y || step_band_operand(reader, tensor) != operand)
            continue;
        Picture read = picture_of(reader, tensor), written = picture_of(writer, NN_BAND_Y);
        if (reader->operands[operand].offset == result_of(writer)->offset &&
            memcmp(&read, &written, sizeof read) == 0)
            return tensor;
    }
    return -1;
}

// Makes a member run as far ahead as a reader needs. Returns false if the two can't keep pace.
static bool follow_reader(Member *member, const Step *reader, const NnBand *theirs, int tensor) {
    NnAxis height = tensor == NN_BAND_X ? ((const NnGeometry *)reader->parameters)->height
                                        : (NnAxis){0, 0, 1, 1, 1};
    int64_t step = theirs->step * height.stride,
            base = theirs->lead * height.stride - height.before;
    int64_t lead = base - height.stride + (height.kernel - 1) * height.dilation + 1;
    bool is_first = !member->band.step;
    member->band.lead = is_first ? lead : MAXIMUM(member->band.lead, lead);
    member->base = is_first ? MINIMUM(base, lead) : MINIMUM(member->base, base);
    member->band.step = is_first ? step : member->band.step;
    return member->band.step == step && step <= member->band.height;
}

// A band of such rows would have no input at all, and the kernels count on some.
static bool has_rows_of_padding(const Step *step) {
    NnAxis height = ((const NnGeometry *)step->parameters)->height;
    return height.before > (height.kernel - 1) * height.dilation ||
           (height.output - 1) * height.stride - height.before >= height.input;
}

// Finds a member's pace from the later ones. Returns false if it can't be in the group.
static bool add_member(const Planner *planner, Group *group, size_t index) {
    const Step *steps = planner->steps + group->first, *step = &steps[index];
    Member *member = &group->members[index];
    const Block *block = result_of(step)->block;
    *member = (Member){{.height = step->height, .flat_width = flat_width(step)}};
    if (has_rows_of_padding(step))
        return false;
    for (size_t other = 0; other < group->count; other++)
        for (int i = 0; other != index && i < MOST_KERNEL_OPERANDS; i++) {
            if (steps[other].operands[i].block != block)
                continue;
            int tensor = other > index ? tensor_read_from(&steps[other], i, step) : -1;
            if (tensor < 0 ||
                !follow_reader(member, &steps[other], &group->members[other].band, tensor))
                return false;
        }
    if (index + 1 == group->count) {
        member->band.step = group->step;
        return group->step < step->height;
    }
    int64_t rows = member->band.step + member->band.lead - member->base;
    bool is_own = block->space == SPACE_WORKSPACE && block->first_step == group->first + index &&
                  block->last_step < group->first + group->count && !result_of(step)->offset &&
                  block->size == step->height * picture_of(step, NN_BAND_Y).row_bytes;
    member->held_rows = is_own && rows < step->height ? rows : 0;
    return member->band.step > 0;
}

// Adds rounds at the start, until no member begins below its first row.
static void count_rounds(Group *group) {
    int64_t early = 0;
    for (size_t i = 0; i < group->count; i++)
        early = MAXIMUM(early, nn_blocks(group->members[i].band.lead, group->members[i].band.step));
    for (size_t i = 0; i < group->count; i++) {
        Member *member = &group->members[i];
        member->band.lead -= early * member->band.step;
        member->base -= early * member->band.step;
        group->rounds = MAXIMUM(
            group->rounds, nn_blocks(member->band.height - member->band.lead, member->band.step));
    }
}

// What it costs that so many bytes are written before any is read again.
static double cost_of_holding(const Planner *planner, int64_t bytes) {
    int64_t cache = planner->program->options.processor->cache_bytes;
    return cache && bytes > cache / 2 ? (double)bytes : 0;
}

static int64_t bytes_among_operands(const Step *step, bool wants_scratch) {
    int64_t bytes = 0;
    for (int i = 0; i < MOST_KERNEL_OPERANDS; i++) {
        const Block *block = step->operands[i].block;
        bytes += block && (wants_scratch ? block->is_scratch : block->space == SPACE_WEIGHTS)
                     ? block->size
                     : 0;
    }
    return bytes;
}

static void measure(const Planner *planner, Group *group) {
    int64_t scratch = 0, hot = 0; // the second is what all rounds share
    double spared = 0, rounds = (double)group->rounds;
    group->memory = planner->alive[group->first] - planner->born[group->first];
    for (size_t i = 0; i < group->count; i++) {
        const Step *step = &planner->steps[group->first + i];
        const Member *member = &group->members[i];
        int64_t row = picture_of(step, NN_BAND_Y).row_bytes, whole = row * step->height;
        int64_t weights = bytes_among_operands(step, false),
                own_scratch = bytes_among_operands(step, true);
        scratch = MAXIMUM(scratch, own_scratch);
        hot += weights + member->band.step * row;
        group->memory += planner->born[group->first + i] - own_scratch;
        group->cost += rounds * (COST_OF_A_CALL + COST_OF_A_WEIGHT_BYTE * (double)weights);
        if (!member->held_rows)
            continue;
        group->memory -= whole - member->held_rows * row;
        group->cost +=
            rounds * COST_OF_A_KEPT_BYTE * (double)((member->held_rows - member->band.step) * row);
        spared += cost_of_holding(planner, whole);
    }
    group->memory += scratch;
    group->cost -= cost_of_holding(planner, hot) > 0 ? 0 : spared;
}

static bool form_group(const Planner *planner, size_t first, size_t count, int64_t step,
                       Group *group) {
    *group = (Group){first, count, step};
    for (size_t i = count; i-- > 0;)
        if (!add_member(planner, group, i))
            return false;
    count_rounds(group);
    measure(planner, group);
    return true;
}

static int64_t memory_alone(const Planner *planner, size_t index) {
    const Step *step = &planner->steps[index];
    const Block *result = step->overwritable ? result_of(step)->block : NULL;
    for (const Operand *operand = step->operands; result && operand < result_of(step); operand++)
        if (operand->block && operand->block->space == SPACE_WORKSPACE &&
            result->space == SPACE_WORKSPACE && operand->block->last_step == index &&
            result->first_step == index && step_may_overwrite(step, operand->block, result))
            return planner->alive[index] - result->size;
    return planner->alive[index];
}

// The best way to run the steps up to some point, by the last group of it.
typedef struct {
    int64_t peak; // but no less than the goal
    double cost;
    size_t count;
    int64_t step;
} Choice;

static void consider(Choice *choices, size_t end, Choice last) {
    const Choice *before = &choices[end - last.count];
    Choice whole = {MAXIMUM(before->peak, last.peak), before->cost + last.cost, last.count,
                    last.step};
    Choice *best = &choices[end];
    if (!best->count || whole.peak < best->peak ||
        (whole.peak == best->peak && whole.cost < best->cost))
        *best = whole;
}

// Choice i is for the first i steps. Memory up to the goal is free.
static Choice *choose(Arena *arena, const Planner *planner, size_t longest, int64_t goal) {
    size_t total = planner->program->steps.count;
    Choice *choices = NEW_ARRAY(arena, Choice, total + 1);
    choices[0].peak = goal;
    for (size_t end = 1; end <= total; end++) {
        consider(choices, end, (Choice){memory_alone(planner, end - 1), 0, 1});
        for (size_t count = 1; count <= MINIMUM(longest, end) && planner->steps[end - count].height;
             count++) {
            Group group;
            for (int doublings = 0;
                 count > 1 && doublings <= MOST_DOUBLINGS &&
                 form_group(planner, end - count, count, INT64_C(1) << doublings, &group);
                 doublings++)
                consider(choices, end, (Choice){group.memory, group.cost, count, group.step});
        }
    }
    return choices;
}

typedef VECTOR(Step) Steps;

// Tells the readers of a member's result where its rows are, and returns the step that moves them
// up.
static Step hold_in_part(Arena *arena, const Step *steps, Group *group, size_t index) {
    const Member *member = &group->members[index];
    Operand buffer = *result_of(&steps[index]);
    for (size_t i = index; i < group->count; i++)
        for (int tensor = 0; tensor < NN_BAND_TENSORS; tensor++) {
            int operand = step_band_operand(&steps[i], tensor);
            if (operand >= 0 && steps[i].operands[operand].block == buffer.block) {
                group->members[i].band.moves[tensor] = member->band.step;
                group->members[i].band.bases[tensor] = member->base;
            }
        }
    int64_t row = picture_of(&steps[index], NN_BAND_Y).row_bytes;
    NnKeep keep = {member->band.step * row, (member->held_rows - member->band.step) * row};
    buffer.block->size = member->held_rows * row;
    buffer.block->is_partial = true;
    buffer.element = ELEMENT_UINT8;
    return (Step){STEP_CALL,
                  KERNEL_KEEP,
                  keep.kept ? COPY_ARRAY(arena, NnKeep, &keep, 1) : NULL,
                  {buffer},
                  .node = steps[index].node,
                  .provenance = steps[index].provenance};
}

static void append_group(Arena *arena, Steps *program, const Step *steps, Group *group) {
    size_t opener = program->count;
    Step keeps[LONGEST_GROUP] = {0};
    for (size_t i = 0; i < group->count; i++)
        if (group->members[i].held_rows)
            keeps[i] = hold_in_part(arena, steps, group, i);
    PUSH(arena, *program,
         (Step){STEP_REPEAT, .rounds = group->rounds, .node = steps->node,
                .provenance = steps->provenance});
    for (size_t i = 0; i < group->count; i++) {
        Step step = steps[i];
        step.band = COPY_ARRAY(arena, NnBand, &group->members[i].band, 1);
        step.overwritable = 0;
        PUSH(arena, *program, step);
    }
    for (size_t i = 0; i < group->count; i++)
        if (keeps[i].parameters)
            PUSH(arena, *program, keeps[i]);
    program->items[opener].partner = program->count;
    PUSH(arena, *program, (Step){STEP_END, .partner = opener});
}

// Rebuilds the steps. `lasts[i]` is the choice that begins at step i.
static void apply(Arena *scratch, Arena *arena, Program *program, const Planner *planner,
                  const Choice *lasts) {
    size_t total = program->steps.count,
           *places = NEW_ARRAY(scratch, size_t, total + 1); // by how many are done
    Steps steps = {0};
    for (size_t first = 0; first < total; first += lasts[first].count) {
        Group group;
        if (lasts[first].step &&
            form_group(planner, first, lasts[first].count, lasts[first].step, &group))
            append_group(arena, &steps, planner->steps + first, &group);
        else
            PUSH(arena, steps, planner->steps[first]);
        for (size_t i = 1; i <= lasts[first].count; i++)
            places[first + i] = steps.count;
    }
    for (size_t i = 0; i < total; i++)
        if (planner->steps[i].kind != STEP_CALL)
            steps.items[places[i]].partner = places[planner->steps[i].partner];
    size_t kept = 0;
    FOR_EACH_ITEM (Checkpoint, checkpoint, program->checkpoints) {
        const Block *block = checkpoint->place.block;
        while (block && block->parent)
            block = block->parent;
        checkpoint->step = places[checkpoint->step];
        if (!block || !block->is_partial)
            program->checkpoints.items[kept++] = *checkpoint;
    }
    program->checkpoints.count = kept;
    program->steps.items = steps.items;
    program->steps.count = program->steps.capacity = steps.count;
}

void program_form_bands(Context *context, Program *program) {
    const ProgramOptions *options = &program->options;
    size_t total = program->steps.count;
    Arena *arena = arena_create(context);
    Planner planner = {program, program->steps.items, NEW_ARRAY(arena, int64_t, total + 2),
                       NEW_ARRAY(arena, int64_t, total + 1)};
    Blocks blocks = program_find_lifetimes(arena, program);
    FOR_EACH (const Block *, block, blocks) {
        int64_t size = block->space == SPACE_WORKSPACE ? block->size : 0;
        planner.born[block->first_step] += size;
        planner.alive[block->first_step] += size;
        planner.alive[block->last_step + 1] -= size;
    }
    for (size_t i = 1; i < total; i++)
        planner.alive[i] += planner.alive[i - 1];
    // The first run finds the least peak, and the second the cheapest way to stay within that.
    size_t longest = options->workspace_goal ? LONGEST_GROUP : USUAL_GROUP;
    int64_t goal = options->workspace_goal || options->saves_space
                       ? choose(arena, &planner, longest, options->workspace_goal)[total].peak
                       : INT64_MAX;
    const Choice *choices = choose(arena, &planner, longest, goal);
    Choice *lasts = NEW_ARRAY(arena, Choice, total + 1);
    bool has_groups = false;
    for (size_t end = total; end > 0; end -= choices[end].count) {
        lasts[end - choices[end].count] = choices[end];
        has_groups |= choices[end].step > 0;
    }
    if (has_groups)
        apply(arena, context->arena, program, &planner, lasts);
    arena_destroy(arena);
}
