// The members of every kernel's parameters, by which the C writer prints them.
#include "kernels/kernels.h"

#define MEMBER(Owner, name) (((Owner *)0)->name)
#define FIELD(Owner, name, item, length, members)                                                  \
    {                                                                                              \
#name, offsetof(Owner, name), sizeof(item), length,                                        \
            _Generic(item, float                                                                   \
                     : true, default                                                               \
                     : false),                                                                     \
            members                                                                                \
    }
#define ONE(Owner, name, members) FIELD(Owner, name, MEMBER(Owner, name), 0, members)
#define SEVERAL(Owner, name, members)                                                              \
    FIELD(Owner, name, MEMBER(Owner, name)[0], COUNT_OF(MEMBER(Owner, name)), members)

#define NUMBER(Owner, name) ONE(Owner, name, NULL)
#define NUMBERS(Owner, name) SEVERAL(Owner, name, NULL)
#define STRUCT(Owner, name, Type) ONE(Owner, name, Type##_fields)
#define STRUCTS(Owner, name, Type) SEVERAL(Owner, name, Type##_fields)
#define FIELDS(Type, ...) static const KernelField Type##_fields[] = {__VA_ARGS__, {0}}

FIELDS(NnPack, NUMBER(NnPack, groups), NUMBER(NnPack, group_stride), NUMBER(NnPack, columns),
       NUMBER(NnPack, column_stride), NUMBERS(NnPack, sizes), NUMBERS(NnPack, strides),
       NUMBER(NnPack, stack), NUMBER(NnPack, stack_stride));
FIELDS(NnAxis, NUMBER(NnAxis, input), NUMBER(NnAxis, output), NUMBER(NnAxis, kernel),
       NUMBER(NnAxis, stride), NUMBER(NnAxis, dilation), NUMBER(NnAxis, before));
FIELDS(NnPitch, NUMBER(NnPitch, image), NUMBER(NnPitch, row), NUMBER(NnPitch, pixel));
FIELDS(NnGeometry, NUMBER(NnGeometry, images), NUMBER(NnGeometry, groups),
       NUMBER(NnGeometry, inputs), NUMBER(NnGeometry, outputs), STRUCT(NnGeometry, height, NnAxis),
       STRUCT(NnGeometry, width, NnAxis), STRUCT(NnGeometry, x, NnPitch),
       STRUCT(NnGeometry, y, NnPitch), NUMBER(NnGeometry, x_group), NUMBER(NnGeometry, y_group));
FIELDS(NnStep, NUMBER(NnStep, kind), NUMBER(NnStep, source), NUMBER(NnStep, offset),
       NUMBER(NnStep, second), NUMBER(NnStep, alpha), NUMBER(NnStep, beta), NUMBER(NnStep, low),
       NUMBER(NnStep, high));
FIELDS(NnChain, NUMBER(NnChain, count), STRUCTS(NnChain, steps, NnStep));
FIELDS(NnEpilogue, NUMBER(NnEpilogue, adds_other), NUMBER(NnEpilogue, low),
       NUMBER(NnEpilogue, high), STRUCT(NnEpilogue, chain, NnChain));
FIELDS(NnConv, STRUCT(NnConv, shape, NnGeometry), STRUCT(NnConv, epilogue, NnEpilogue));
FIELDS(NnConvRows, STRUCT(NnConvRows, shape, NnGeometry), STRUCT(NnConvRows, epilogue, NnEpilogue),
       NUMBER(NnConvRows, block));
FIELDS(NnWiden, NUMBER(NnWiden, runs), NUMBER(NnWiden, length), NUMBER(NnWiden, bits));
FIELDS(NnRoundBlocks, NUMBER(NnRoundBlocks, rows), NUMBER(NnRoundBlocks, blocks),
       NUMBER(NnRoundBlocks, x_pitch));
FIELDS(NnDenseBlocks, NUMBER(NnDenseBlocks, rows), NUMBER(NnDenseBlocks, blocks),
       NUMBER(NnDenseBlocks, span), NUMBER(NnDenseBlocks, outputs), NUMBER(NnDenseBlocks, y_pitch),
       STRUCT(NnDenseBlocks, epilogue, NnEpilogue));
FIELDS(NnChained, STRUCT(NnChained, shape, NnGeometry), NUMBER(NnChained, other_pitch),
       STRUCT(NnChained, chain, NnChain));
FIELDS(NnHeads, NUMBER(NnHeads, batch), NUMBER(NnHeads, head), NUMBER(NnHeads, row));
FIELDS(NnAttention, NUMBER(NnAttention, batches), NUMBER(NnAttention, heads),
       NUMBER(NnAttention, sharing), NUMBER(NnAttention, queries), NUMBER(NnAttention, keys),
       NUMBER(NnAttention, depth), NUMBER(NnAttention, width), STRUCT(NnAttention, q, NnHeads),
       STRUCT(NnAttention, k, NnHeads), STRUCT(NnAttention, v, NnHeads),
       STRUCT(NnAttention, mask, NnHeads), STRUCT(NnAttention, y, NnHeads),
       NUMBER(NnAttention, is_packed), NUMBER(NnAttention, is_causal),
       NUMBER(NnAttention, has_bools), NUMBER(NnAttention, scale));
FIELDS(NnRecurrent, NUMBER(NnRecurrent, steps), NUMBER(NnRecurrent, batch),
       NUMBER(NnRecurrent, units), NUMBER(NnRecurrent, bits), NUMBER(NnRecurrent, gates_step),
       NUMBER(NnRecurrent, gates_row), NUMBER(NnRecurrent, y_step), NUMBER(NnRecurrent, y_row),
       NUMBER(NnRecurrent, reset_after), NUMBER(NnRecurrent, cell_limit));
FIELDS(NnKeep, NUMBER(NnKeep, step), NUMBER(NnKeep, kept));
FIELDS(NnInterleave, NUMBER(NnInterleave, rows), NUMBER(NnInterleave, count),
       NUMBER(NnInterleave, a_pitch), NUMBER(NnInterleave, b_pitch));
FIELDS(NnBytes, NUMBER(NnBytes, zero), NUMBER(NnBytes, low), NUMBER(NnBytes, high));
FIELDS(NnFinish, NUMBER(NnFinish, rounding), NUMBER(NnFinish, multipliers_at),
       NUMBER(NnFinish, shifts_at), NUMBER(NnFinish, has_one_scale), NUMBER(NnFinish, sum_at),
       NUMBER(NnFinish, table_at), STRUCT(NnFinish, y, NnBytes));
FIELDS(NnConvInt8, STRUCT(NnConvInt8, shape, NnGeometry), STRUCT(NnConvInt8, finish, NnFinish),
       STRUCT(NnConvInt8, x, NnBytes), NUMBER(NnConvInt8, weight_offset));
FIELDS(NnRatio, NUMBER(NnRatio, multiplier), NUMBER(NnRatio, shift));
FIELDS(NnRecurrentBytes, NUMBER(NnRecurrentBytes, steps), NUMBER(NnRecurrentBytes, batch),
       NUMBER(NnRecurrentBytes, inputs), NUMBER(NnRecurrentBytes, units),
       NUMBER(NnRecurrentBytes, x_step), NUMBER(NnRecurrentBytes, x_row),
       NUMBER(NnRecurrentBytes, y_step), NUMBER(NnRecurrentBytes, y_row),
       STRUCTS(NnRecurrentBytes, from_x, NnRatio), STRUCTS(NnRecurrentBytes, from_h, NnRatio),
       STRUCT(NnRecurrentBytes, hidden, NnRatio), NUMBER(NnRecurrentBytes, cell_bits),
       NUMBER(NnRecurrentBytes, cell_low), NUMBER(NnRecurrentBytes, cell_high),
       NUMBER(NnRecurrentBytes, zero), NUMBER(NnRecurrentBytes, reset_after));
FIELDS(NnSvdf, NUMBER(NnSvdf, batch), NUMBER(NnSvdf, inputs), NUMBER(NnSvdf, features),
       NUMBER(NnSvdf, length), NUMBER(NnSvdf, filters), STRUCT(NnSvdf, inward, NnRatio),
       STRUCT(NnSvdf, outward, NnRatio), STRUCT(NnSvdf, y, NnBytes));
FIELDS(NnReduceBytes, NUMBER(NnReduceBytes, outer), NUMBER(NnReduceBytes, length),
       NUMBER(NnReduceBytes, inner), NUMBER(NnReduceBytes, rounds_once),
       STRUCT(NnReduceBytes, x, NnBytes), STRUCT(NnReduceBytes, y, NnBytes),
       STRUCT(NnReduceBytes, ratio, NnRatio));
FIELDS(NnSoftmaxBytes, NUMBER(NnSoftmaxBytes, rows), NUMBER(NnSoftmaxBytes, length),
       STRUCT(NnSoftmaxBytes, x, NnBytes), STRUCT(NnSoftmaxBytes, y, NnBytes),
       STRUCT(NnSoftmaxBytes, inward, NnRatio), STRUCT(NnSoftmaxBytes, outward, NnRatio),
       NUMBER(NnSoftmaxBytes, least));
FIELDS(NnWalk, NUMBER(NnWalk, rank), NUMBERS(NnWalk, sizes), NUMBERS(NnWalk, y), NUMBERS(NnWalk, a),
       NUMBERS(NnWalk, b), NUMBERS(NnWalk, c));
FIELDS(NnSum, STRUCT(NnSum, a, NnBytes), STRUCT(NnSum, b, NnBytes), STRUCT(NnSum, y, NnBytes),
       STRUCT(NnSum, a_ratio, NnRatio), STRUCT(NnSum, b_ratio, NnRatio),
       STRUCT(NnSum, y_ratio, NnRatio), NUMBER(NnSum, a_factor), NUMBER(NnSum, b_factor),
       NUMBER(NnSum, offset));
FIELDS(NnZipBytes, STRUCT(NnZipBytes, walk, NnWalk), STRUCT(NnZipBytes, sum, NnSum),
       NUMBER(NnZipBytes, rounding), NUMBER(NnZipBytes, factor));
FIELDS(NnLookup, NUMBER(NnLookup, rows), NUMBER(NnLookup, count), NUMBER(NnLookup, x_pitch),
       NUMBER(NnLookup, y_pitch));
FIELDS(NnWinograd, STRUCT(NnWinograd, shape, NnGeometry), NUMBER(NnWinograd, tile),
       NUMBER(NnWinograd, plane), STRUCT(NnWinograd, epilogue, NnEpilogue));
FIELDS(NnConvInt16, STRUCT(NnConvInt16, shape, NnGeometry), NUMBER(NnConvInt16, low),
       NUMBER(NnConvInt16, high));
FIELDS(NnPool, STRUCT(NnPool, shape, NnGeometry), NUMBER(NnPool, is_mean),
       NUMBER(NnPool, counts_padding), NUMBERS(NnPool, counted_before),
       NUMBERS(NnPool, counted_end), STRUCT(NnPool, x, NnBytes), STRUCT(NnPool, y, NnBytes),
       STRUCT(NnPool, ratio, NnRatio));
FIELDS(NnReduce, NUMBER(NnReduce, outer), NUMBER(NnReduce, length), NUMBER(NnReduce, inner),
       NUMBER(NnReduce, combination), NUMBER(NnReduce, scale));
FIELDS(NnSoftmax, NUMBER(NnSoftmax, rows), NUMBER(NnSoftmax, length),
       NUMBER(NnSoftmax, is_logarithmic));
FIELDS(NnNorm, NUMBER(NnNorm, rows), NUMBER(NnNorm, length), NUMBER(NnNorm, is_centred),
       NUMBER(NnNorm, epsilon));
FIELDS(NnRanking, NUMBER(NnRanking, rows), NUMBER(NnRanking, length), NUMBER(NnRanking, count),
       NUMBER(NnRanking, prefers_least));
FIELDS(NnSuppress, NUMBER(NnSuppress, count), NUMBER(NnSuppress, most));
FIELDS(NnMove, STRUCT(NnMove, walk, NnWalk), NUMBER(NnMove, bytes));
FIELDS(NnStatus, NUMBER(NnStatus, code));
FIELDS(NnGather, NUMBER(NnGather, outer), NUMBER(NnGather, length), NUMBER(NnGather, count),
       NUMBER(NnGather, bytes), NUMBER(NnGather, wraps));
FIELDS(NnScatter, NUMBER(NnScatter, count), NUMBER(NnScatter, depth), NUMBERS(NnScatter, sizes),
       NUMBER(NnScatter, length), NUMBER(NnScatter, bytes), NUMBER(NnScatter, wraps),
       NUMBER(NnScatter, combination));
FIELDS(NnPut, STRUCT(NnPut, slice, NnMove), NUMBER(NnPut, count), NUMBER(NnPut, length),
       NUMBER(NnPut, x_step), NUMBER(NnPut, y_step), NUMBER(NnPut, wraps));
FIELDS(NnSlide, NUMBER(NnSlide, rows), NUMBER(NnSlide, pitch), NUMBER(NnSlide, kept),
       NUMBER(NnSlide, step), NUMBER(NnSlide, slack), NUMBER(NnSlide, is_reversed));
FIELDS(NnCast, NUMBER(NnCast, count), NUMBER(NnCast, from_kind), NUMBER(NnCast, from_bytes),
       NUMBER(NnCast, to_kind), NUMBER(NnCast, to_bytes));
FIELDS(NnQuantize, NUMBER(NnQuantize, count), STRUCT(NnQuantize, form, NnBytes),
       NUMBER(NnQuantize, scale));
FIELDS(NnShorts, NUMBER(NnShorts, count), NUMBER(NnShorts, low), NUMBER(NnShorts, high),
       NUMBER(NnShorts, scale));
FIELDS(NnMap, NUMBER(NnMap, count), NUMBER(NnMap, alpha), NUMBER(NnMap, beta));
FIELDS(NnZip, STRUCT(NnZip, walk, NnWalk), NUMBER(NnZip, low), NUMBER(NnZip, high));
FIELDS(NnBand, NUMBER(NnBand, step), NUMBER(NnBand, lead), NUMBER(NnBand, height),
       NUMBER(NnBand, flat_width), NUMBERS(NnBand, moves), NUMBERS(NnBand, bases));

const KernelInfo kernel_infos[KERNEL_COUNT] = {
#define KERNEL(constant, function, Parameters, count)                                              \
    {#function, #Parameters, Parameters##_fields, sizeof(Parameters), count},
#include "kernels/kernels.def"
#undef KERNEL
};

const KernelInfo band_info = {"nn_band", "NnBand", NnBand_fields, sizeof(NnBand)};
