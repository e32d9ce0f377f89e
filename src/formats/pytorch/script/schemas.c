#include "formats/pytorch/script/schemas.h"

#include <string.h>

#define WINDOW "self kernel_size stride padding "
#define CONVOLUTION "input weight bias stride padding "
#define STATISTICS "input weight bias running_mean running_var "
#define LAYERS "[params ?has_biases num_layers dropout train bidirectional batch_first"
#define UPSAMPLING "self output_size align_corners "

// An operator's overloads are tried in this order.
static const Schema schemas[] = {
    // Elementwise
    {"self", "s",
     "bitwise_not ceil fix floor frac gelu hardsigmoid hardswish log_sigmoid mish neg negative "
     "relu "
     "relu6 round selu sgn sign silu square trunc conj _conj conj_physical"},
    {"self", "f",
     "acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh cos cosh "
     "deg2rad digamma erf erfc erfinv exp exp2 expm1 i0 lgamma log log10 log1p log2 rad2deg "
     "reciprocal rsqrt sigmoid sin sinc sinh special_digamma special_entr special_erf special_erfc "
     "special_erfcx special_erfinv special_exp2 special_expit special_expm1 special_gammaln "
     "special_i0 special_i0e special_i1 special_i1e special_log1p special_log_ndtr "
     "special_modified_bessel_i0 special_modified_bessel_i1 special_ndtr special_psi special_sinc "
     "sqrt tan tanh"},
    {"self", "r", "abs absolute imag real view_as_complex view_as_real"},
    {"self", "f", "angle"},
    {"self", "b", "isfinite isinf isnan isneginf isposinf isreal logical_not signbit"},
    {"self other alpha", "p", "add rsub sub subtract"},
    {"self other", "p",
     "__and__ __lshift__ __or__ __rshift__ __xor__ bitwise_and bitwise_left_shift bitwise_or "
     "bitwise_right_shift bitwise_xor floor_divide fmax fmin fmod inner kron linalg_cross "
     "linalg_matmul matmul maximum minimum mul multiply remainder vdot"},
    {"self other", "f",
     "arctan2 atan2 copysign div divide hypot ldexp logaddexp logaddexp2 special_xlog1py "
     "special_xlogy special_zeta true_divide xlogy"},
    {"self other", "b",
     "eq ge greater greater_equal gt le less less_equal logical_and logical_or logical_xor lt ne "
     "not_equal"},
    {"self exponent", "p", "pow"},
    {"self exponent", "w", "float_power"},
    {"self tensor1 tensor2", "p", "addcdiv addcmul"},
    {"self min max", "p", "clamp clip clamp_min"},
    {"self max", "p", "clamp_max"},
    {"self end weight", "s", "lerp"},
    {"self values", "s", "heaviside"},
    {"self other rtol atol equal_nan", "b", "isclose"},
    {"self mask value", "s", "masked_fill"},
    {"condition", "i*", "where"},
    {"condition self other", "p", "where"},
    {"self nan posinf neginf", "s", "nan_to_num"},
    {"self eps", "f", "logit special_logit"},
    {"x", "f", "special_spherical_bessel_j0"},
    {"n self", "f", "polygamma special_polygamma"},
    {"self p", "f", "mvlgamma special_multigammaln"},
    {"real imag", "s", "complex"},
    {"abs angle", "s", "polar"},
    {"self alpha scale input_scale", "s", "celu elu"},
    {"self lambd", "s", "exponential hardshrink softshrink"},
    {"self min_val max_val", "s", "hardtanh"},
    {"self negative_slope", "s", "leaky_relu"},
    {"self weight", "s", "prelu"},
    {"self lower upper training generator", "s", "rrelu"},
    {"self beta threshold", "s", "softplus"},
    {"self threshold value", "s", "threshold"},
    {"self dim dtype", "s",
     "_safe_softmax log_softmax softmax special_log_softmax special_softmax"},
    {"self dim half_to_float", "s", "_log_softmax _softmax"},
    {"input p train", "s", "alpha_dropout dropout feature_alpha_dropout feature_dropout"},

    // Making tensors, and noise
    {"size", "d", "empty ones rand randn zeros"},
    {"size stride", "d", "empty_strided"},
    {"size fill_value", "n", "full"},
    {"s", "d", "scalar_tensor"},
    {"end", "n", "arange"},
    {"start end step", "n", "arange"},
    {"start end #steps base", "d", "linspace logspace"},
    {"n m", "d", "eye"},
    {"window_length periodic alpha beta", "d", "hamming_window hann_window"},
    {"self", "s", "empty_like ones_like rand_like randn_like zero zeros_like"},
    {"self fill_value", "s", "full_like"},
    {"self size fill_value", "s", "new_empty new_full new_ones new_zeros"},
    {"self value", "s", "fill"},
    {"self src non_blocking", "s", "copy"},
    {"high [size", "i", "randint"},
    {"low high size", "i", "randint"},
    {"self high", "s", "randint_like"},
    {"self low high", "s", "randint_like"},
    {"self p", "s", "bernoulli geometric"},
    {"mean std [size", "d", "normal"},
    {"mean std", "s", "normal"},
    {"self mean std", "s", "log_normal normal"},
    {"self median sigma", "s", "cauchy"},
    {"self from to", "s", "uniform"},
    {"self num_samples replacement", "i", "multinomial"},

    // Views and casts
    {"self", "s",
     "_to_copy adjoint alias alias_copy clone contiguous detach detach_copy fliplr flipud "
     "lift_fresh lift_fresh_copy mH "
     "mT "
     "matrix_H numpy_T positive ravel resolve_conj resolve_neg t t_copy"},
    {"self *other non_blocking copy memory_format", "o", "to type_as"},
    {"self #dtype non_blocking copy memory_format", "s", "to"},
    {"self ?non_blocking copy", "s", "to"},
    {"self device dtype non_blocking copy memory_format", "s", "to"},
    {"self requires_grad", "s", "requires_grad"},
    {"self [size", "s",
     "_unsafe_view broadcast_to expand expand_copy resize sum_to_size view view_copy"},
    {"self shape", "s", "reshape"},
    {"self other", "s", "expand_as reshape_as view_as"},
    {"self start_dim end_dim", "s", "flatten"},
    {"self dim sizes", "s", "unflatten"},
    {"self dim", "s",
     "fft_fftshift fft_ifftshift glu squeeze squeeze_copy unsqueeze unsqueeze_copy"},
    {"*self", "s", "atleast_1d atleast_2d atleast_3d"},
    {"self dims", "s", "flip permute permute_copy tile"},
    {"self dim0 dim1", "s", "swapaxes swapdims transpose transpose_copy"},
    {"self source destination", "s", "moveaxis movedim"},
    {"self dim start end step", "s", "slice slice_copy"},
    {"self dim start length", "s", "narrow narrow_copy"},
    {"self dim index", "s", "gather index_select select select_copy"},
    {"self chunks dim", "s*", "chunk unsafe_chunk"},
    {"self [split_sizes dim", "s*", "split split_with_sizes split_with_sizes_copy"},
    {"self split_size dim", "s*", "split unsafe_split"},
    {"self #sections dim", "s*", "dsplit hsplit tensor_split vsplit"},
    {"self [indices dim", "s*", "dsplit hsplit tensor_split vsplit"},
    {"self dim", "s*", "unbind unbind_copy"},
    {"self size stride storage_offset", "s", "as_strided as_strided_copy"},
    {"self dimension size step", "s", "unfold unfold_copy"},
    {"self offset dim1 dim2", "s", "diag_embed diagflat diagonal diagonal_copy"},

    // Other movement
    {"tensors dim", "p",
     "block_diag cartesian_prod cat column_stack concat concatenate dstack hstack linalg_multi_dot "
     "row_stack stack vstack"},
    {"tensors", "-*", "atleast_1d atleast_2d atleast_3d broadcast_tensors meshgrid"},
    {"self repeats", "s", "repeat"},
    {"repeats", "s", "repeat_interleave"},
    {"self repeats dim", "s", "repeat_interleave"},
    {"self pad mode value", "s", "pad"},
    {"self pad value", "s", "constant_pad_nd"},
    {"self padding", "s",
     "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
     "replication_pad3d"},
    {"self shifts dims", "s", "roll"},
    {"self k dims", "s", "rot90"},
    {"self diagonal", "s", "diag tril triu"},
    {"self upscale_factor", "s", "pixel_shuffle"},
    {"self downscale_factor", "s", "pixel_unshuffle"},
    {"self groups", "s", "channel_shuffle"},
    {"self src dim index", "s", "select_scatter"},
    {"self src dim start end step", "s", "slice_scatter"},
    {"self src offset dim1 dim2", "s", "diagonal_scatter"},

    // Indexing
    {"weight indices padding_idx scale_grad_by_freq sparse", "s", "embedding"},
    {"weight indices offsets scale_grad_by_freq mode sparse per_sample_weights include_last_offset "
     "padding_idx",
     "siii", "embedding_bag"},
    {"self indices", "s", "index"},
    {"self indices values accumulate", "s", "index_put"},
    {"self dim index source reduce", "s", "index_add index_copy index_reduce"},
    {"self dim index *src reduce", "s", "scatter scatter_add scatter_reduce"},
    {"self dim index value", "s", "index_fill scatter"},
    {"self index source accumulate", "s", "put take"},
    {"self indices dim", "s", "take_along_dim"},
    {"self mask source", "s", "masked_scatter masked_select"},
    {"self", "i", "argwhere nonzero nonzero_static"},
    {"self", "i*", "nonzero_numpy"},
    {"self num_classes", "i", "one_hot"},
    {"self boundaries", "i", "bucketize"},
    {"sorted_sequence self", "i", "searchsorted"},
    {"elements test_elements", "b", "isin"},

    // Reductions and ordering
    {"self dim keepdim", "s", "amax amin mean nanmean"},
    {"self dim keepdim", "a", "cumprod cumsum nansum prod sum trace"},
    {"self dim keepdim", "f", "logcumsumexp logsumexp special_logsumexp"},
    {"self dim keepdim", "b", "all any"},
    {"self dim keepdim", "i", "argmax argmin count_nonzero"},
    {"self", "s", "max median min msort nanmedian"},
    {"self *other", "p", "max min"},
    {"self dim keepdim", "si", "cummax cummin max median min nanmedian"},
    {"self", "ss", "aminmax"},
    {"self ?unbiased", "r", "std var"},
    {"self dim unbiased keepdim", "r", "std var"},
    {"self ?unbiased", "rs", "std_mean var_mean"},
    {"self dim unbiased keepdim", "rs", "std_mean var_mean"},
    {"self p dim keepdim", "r", "norm"},
    {"self dim keepdim", "r", "frobenius_norm"},
    {"self ord dim keepdim", "r", "linalg_matrix_norm linalg_norm linalg_vector_norm"},
    {"x1 x2 p compute_mode", "s", "cdist"},
    {"x1 x2 dim eps", "f", "cosine_similarity"},
    {"x1 x2 p eps keepdim", "f", "pairwise_distance"},
    {"self p dim maxnorm", "s", "pdist renorm"},
    {"self other p", "p", "dist"},
    {"self n dim prepend append", "s", "diff"},
    {"y x", "f", "cumulative_trapezoid trapezoid trapz"},
    {"self dim descending", "si", "sort"},
    {"self dim descending", "i", "argsort"},
    {"self k dim largest sorted", "si", "topk"},
    {"self k dim keepdim", "si", "kthvalue"},
    {"self q dim keepdim", "s", "nanquantile quantile"},
    {"self sorted return_inverse return_counts", "sii", "_unique2"},
    {"self dim sorted return_inverse return_counts", "sii", "unique_dim"},
    {"self return_inverse return_counts dim", "sii", "unique_consecutive"},
    {"self bins min max", "s", "histc"},
    {"self *weights minlength", "w", "bincount"},
    {"self weights minlength", "i", "bincount"},

    // Losses
    {"self target reduction", "f", "kl_div l1_loss mse_loss soft_margin_loss"},
    {"self target reduction beta", "s", "smooth_l1_loss"},
    {"self target reduction delta", "s", "huber_loss"},
    {"self target weight reduction ignore_index label_smoothing", "s",
     "binary_cross_entropy cross_entropy_loss nll_loss nll_loss2d nll_loss_nd"},
    {"self target weight pos_weight reduction", "s", "binary_cross_entropy_with_logits"},

    {"self target margin reduction", "f", "hinge_embedding_loss"},
    {"input1 input2 target margin reduction", "f", "cosine_embedding_loss margin_ranking_loss"},
    {"input target log_input full eps reduction", "f", "poisson_nll_loss"},
    {"anchor positive negative margin p eps swap reduction", "f", "triplet_margin_loss"},

    // Matrices
    {"input weight bias", "s", "linear"},
    {"input1 input2 weight bias", "s", "bilinear"},
    {"self mat2", "s", "bmm dot ger mm mv outer"},
    {"self mat1 mat2", "s", "addbmm addmm addmv addr baddbmm"},
    {"equation tensors", "s", "einsum"},
    {"self other dims_self dims_other", "p", "tensordot"},
    {"self other dim", "p", "cross"},
    {"x y", "p", "linalg_vecdot"},
    {"query key value attn_mask dropout_p is_causal", "s", "scaled_dot_product_attention"},
    {"self", "s", "det inverse linalg_cholesky logdet"},
    {"A", "s", "linalg_det linalg_diagonal linalg_inv"},
    {"A", "ss", "linalg_slogdet"},
    {"self", "ss", "slogdet"},
    {"self upper", "s", "cholesky cholesky_inverse"},
    {"self input2 upper", "s", "cholesky_solve"},
    {"A B", "s", "linalg_solve"},
    {"self B", "s", "linalg_solve_triangular"},
    {"self A upper transpose unitriangular", "ss", "triangular_solve"},
    {"self ind", "s", "linalg_tensorinv"},
    {"x", "a", "linalg_vander"},
    {"self n", "s", "linalg_matrix_power matrix_power"},

    // Windows and sampling
    {CONVOLUTION "dilation groups", "s", "conv1d conv2d conv3d"},
    {CONVOLUTION "output_padding groups dilation", "s",
     "conv_transpose1d conv_transpose2d conv_transpose3d"},
    {CONVOLUTION "dilation transposed output_padding groups benchmark deterministic cudnn_enabled "
                 "allow_tf32",
     "s", "_convolution convolution"},
    {WINDOW "dilation ceil_mode", "s", "max_pool1d max_pool2d max_pool3d"},
    {WINDOW "dilation ceil_mode", "si",
     "max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices"},
    {WINDOW "ceil_mode count_include_pad divisor_override", "s",
     "avg_pool1d avg_pool2d avg_pool3d"},
    {"self output_size", "s",
     "_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d "
     "adaptive_avg_pool3d"},
    {"self output_size", "si", "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"},
    {"self indices output_size stride padding", "s", "max_unpool2d max_unpool3d"},
    {"self kernel_size dilation padding stride", "s", "im2col"},
    {"self output_size kernel_size dilation padding stride", "s", "col2im"},
    {"self output_size [scale_factors", "s",
     "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
     "upsample_nearest1d upsample_nearest2d upsample_nearest3d"},
    {"self output_size scales", "s", "_upsample_nearest_exact1d upsample_nearest1d"},
    {"self output_size scales_h scales_w", "s", "_upsample_nearest_exact2d upsample_nearest2d"},
    {"self output_size scales_d scales_h scales_w", "s",
     "_upsample_nearest_exact3d upsample_nearest3d"},
    {UPSAMPLING "[scale_factors", "s",
     "_upsample_bicubic2d_aa _upsample_bilinear2d_aa upsample_bicubic2d upsample_bilinear2d "
     "upsample_linear1d upsample_trilinear3d"},
    {UPSAMPLING "scales", "s", "upsample_linear1d"},
    {UPSAMPLING "scales_h scales_w", "s",
     "_upsample_bicubic2d_aa _upsample_bilinear2d_aa upsample_bicubic2d upsample_bilinear2d"},
    {UPSAMPLING "scales_d scales_h scales_w", "s", "upsample_trilinear3d"},
    {"input grid interpolation_mode padding_mode align_corners", "s",
     "grid_sampler grid_sampler_2d grid_sampler_3d"},
    {"theta size align_corners", "s", "affine_grid_generator"},

    // Normalization and recurrence
    {STATISTICS "training momentum eps cudnn_enabled", "s", "batch_norm"},
    {STATISTICS "use_input_stats momentum eps cudnn_enabled", "s", "instance_norm"},
    {"input num_groups weight bias eps cudnn_enabled", "s", "group_norm"},
    {"input normalized_shape weight bias eps cudnn_enable", "s", "layer_norm"},
    {"input normalized_shape weight bias eps", "sss", "native_layer_norm"},
    {"input weight bias N C HxW group eps", "sss", "native_group_norm"},
    {"input normalized_shape weight eps", "s", "rms_norm"},
    {"v g dim", "s", "_weight_norm"},
    {"input hx " LAYERS, "sss", "lstm"},
    {"input hx " LAYERS, "ss", "gru rnn_relu rnn_tanh"},
    {"input hx w_ih w_hh b_ih b_hh", "ss", "lstm_cell"},
    {"input hx w_ih w_hh b_ih b_hh", "s", "gru_cell rnn_relu_cell rnn_tanh_cell"},

    // Signals
    {"self n dim norm", "f", "fft_fft fft_hfft fft_ifft fft_ihfft fft_irfft fft_rfft"},
    {"self s dim norm", "f",
     "fft_fft2 fft_fftn fft_hfft2 fft_hfftn fft_ifft2 fft_ifftn fft_ihfft2 fft_ihfftn fft_irfft2 "
     "fft_irfftn fft_rfft2 fft_rfftn"},
    {"self n_fft hop_length win_length window normalized onesided return_complex align_to_window",
     "r", "stft"},
    {"self n_fft hop_length win_length window center normalized onesided length return_complex",
     "r", "istft"},

    // Quantization
    {"self scale zero_point quant_min quant_max", "s", "fake_quantize_per_tensor_affine"},
    {"self scale zero_point axis quant_min quant_max", "s", "fake_quantize_per_channel_affine"},
    {"self observer_on fake_quant_on running_min running_max scale zero_point averaging_const "
     "quant_min quant_max ch_axis per_row_fake_quant symmetric_quant",
     "s", "fused_moving_avg_obs_fake_quant"},

    // torchvision
    {"input weight offset mask bias stride_h stride_w pad_h pad_w dilation_h dilation_w groups "
     "offset_groups use_mask",
     "s", "torchvision.deform_conv2d"},
    {"dets scores iou_threshold", "i", "torchvision.nms"},
    {"input rois spatial_scale pooled_height pooled_width sampling_ratio aligned", "s",
     "torchvision.roi_align"},
    {"input rois spatial_scale pooled_height pooled_width", "si", "torchvision.roi_pool"},
};

typedef struct {
    const Schema *schema;
    Strings parameters;
} Overload;
typedef VECTOR(Overload) Overloads;

static const Overloads *overloads_of(Machine *machine, const char *operation) {
    Arena *arena = machine->arena;
    bool is_indexed = machine->schemas.count;
    for (size_t i = 0; i < COUNT_OF(schemas) && !is_indexed; i++) {
        Overload overload = {&schemas[i], string_split(arena, schemas[i].parameters, ' ')};
        Strings names = string_split(arena, schemas[i].operations, ' ');
        FOR_EACH (const char *, name, names) {
            void **slot = map_slot(&machine->schemas, bytes_of_string(name));
            Overloads *overloads = *slot = *slot ? *slot : NEW(arena, Overloads);
            PUSH(arena, *overloads, overload);
        }
    }
    return map_get(&machine->schemas,
                   operation + (string_starts_with(operation, "aten.") ? strlen("aten.") : 0));
}

static const char signs[] = "*[#?";

static bool takes(const Overload *overload, const Arguments *arguments) {
    static const ObjectKind kinds[] = {OBJECT_TENSOR, OBJECT_LIST, OBJECT_INTEGER, OBJECT_BOOL};
    size_t count = script_positional_count(arguments);
    for (size_t i = 0; i < overload->parameters.count; i++) {
        const char *sign = strchr(signs, *overload->parameters.items[i]);
        ObjectKind kind = i < count ? arguments->objects.items[i]->kind : OBJECT_NONE;
        kind = kind == OBJECT_TUPLE ? OBJECT_LIST : kind;
        if (sign && kind != kinds[sign - signs] && kind != OBJECT_UNKNOWN)
            return false;
    }
    // Lists have operators of the same names, such as sort.
    ObjectKind first = count ? arguments->objects.items[0]->kind : OBJECT_NONE;
    return count <= overload->parameters.count &&
           !((first == OBJECT_LIST || first == OBJECT_DICTIONARY) &&
             string_equal(overload->parameters.items[0], "self"));
}

const Schema *script_find_schema(Machine *machine, const char *operation,
                                 const Arguments *arguments, Strings *names) {
    const Overloads *overloads = overloads_of(machine, operation);
    for (size_t i = 0; overloads && i < overloads->count; i++) {
        const Overload *overload = &overloads->items[i];
        if (!takes(overload, arguments))
            continue;
        for (size_t j = 0; j < script_positional_count(arguments); j++)
            PUSH(machine->arena, *names,
                 overload->parameters.items[j] + strspn(overload->parameters.items[j], signs));
        return overload->schema;
    }
    return NULL;
}
