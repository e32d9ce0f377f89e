"""Every built-in layer, with its settings varied. Each function yields the outputs of one model."""

import numpy as np

FORMATS = ("channels_last", "channels_first")


def convolutions(g):
    for rank in (1, 2, 3):
        x = g.input(*(7, 8, 6)[:rank], 4)
        kernel, strides = (3, 2, 4)[:rank], (2, 3, 1)[:rank]
        conv = getattr(g.layers, f"Conv{rank}D")
        yield conv(5, kernel, activation="relu")(x)
        yield conv(5, kernel, strides=strides, padding="same", use_bias=False)(x)
        yield conv(5, kernel, dilation_rate=2, padding="same")(x)
        if rank == 3:
            continue
        yield conv(6, kernel, groups=2)(x)
        depthwise = getattr(g.layers, f"DepthwiseConv{rank}D")
        yield depthwise(kernel, strides=2, padding="same", depth_multiplier=3)(x)
        yield depthwise(kernel, dilation_rate=2, use_bias=False, activation="tanh")(x)
        separable = getattr(g.layers, f"SeparableConv{rank}D")
        yield separable(5, kernel, strides=2, padding="same", depth_multiplier=2)(x)
        yield separable(5, kernel, dilation_rate=2, activation="elu", use_bias=False)(x)
    yield g.layers.Conv1D(5, 3, dilation_rate=2, padding="causal")(g.inputs[0])
    yield g.layers.Conv1D(5, 4, strides=2, padding="causal")(g.inputs[0])


def transposed_convolutions(g):
    for rank in (1, 2, 3):
        x = g.input(*(5, 4, 3)[:rank], 2)
        conv = getattr(g.layers, f"Conv{rank}DTranspose")
        for padding in ("valid", "same"):
            yield conv(3, (3, 4, 2)[:rank], strides=2, padding=padding, activation="relu")(x)
            yield conv(3, 2, strides=(3, 1, 2)[:rank], padding=padding, use_bias=False)(x)
            yield conv(3, (3, 4, 2)[:rank], strides=3, padding=padding, output_padding=1)(x)


def pools(g):
    for rank in (1, 2, 3):
        x = g.input(*(7, 8, 6)[:rank], 5)
        for kind in ("Max", "Average"):
            pool = getattr(g.layers, f"{kind}Pooling{rank}D")
            yield pool(2)(x)
            yield pool((3, 2, 4)[:rank], strides=(2, 3, 1)[:rank], padding="same")(x)
            pool = getattr(g.layers, f"Global{kind}Pooling{rank}D")
            yield pool()(x)
            yield pool(data_format="channels_first", keepdims=True)(x)
            if g.is_keras3:
                pool = getattr(g.layers, f"Adaptive{kind}Pooling{rank}D")
                yield pool((3, 4, 2)[:rank] if rank > 1 else 3)(x)
                yield pool(1, data_format="channels_first")(x)


def channels_first(g):
    for rank in (1, 2, 3):
        x, kernel = g.input(4, *(7, 8, 6)[:rank]), (3, 2, 4)[:rank]
        window = {"strides": 2, "padding": "same", "data_format": "channels_first"}
        for name in ("Conv{}D", "Conv{}DTranspose", "SeparableConv{}D")[: 2 if rank == 3 else 3]:
            yield getattr(g.layers, name.format(rank))(5, kernel, **window)(x)
        for name in ("MaxPooling", "AveragePooling", "DepthwiseConv")[: 2 if rank == 3 else 3]:
            yield getattr(g.layers, f"{name}{rank}D")(kernel, **window)(x)
    yield g.layers.Conv2DTranspose(3, 3, dilation_rate=2, padding="same")(g.inputs[1])
    yield g.layers.ConvLSTM2D(3, 2, data_format="channels_first")(g.input(2, 3, 5, 4))


channels_first.needs_compiler = True  # TensorFlow's own kernels for the CPU lack these


def dense_layers(g):
    layers, x = g.layers, g.input(4, 5)
    yield layers.Dense(3)(x)
    yield layers.Dense(3, use_bias=False, activation="softmax")(layers.Flatten()(x))
    yield layers.Dense(3, activation=layers.LeakyReLU(0.1))(x)
    yield layers.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de")(x)
    yield layers.EinsumDense("abc,bcd->adb", (6, 4), bias_axes="d", activation="relu")(x)
    yield layers.EinsumDense("...x,xy->...y", 6, bias_axes="y")(x)
    yield layers.EinsumDense("ax...,xy->ay...", 6)(x)
    tokens = g.tokens([1, 5, 5, 0], [2, 3, 4, 6], [0, 0, 1, 6])
    yield layers.Embedding(7, 3)(tokens)
    yield layers.Embedding(7, 3)(g.input(data=g.data["in1"].astype(np.float32)))
    for mode in ("multi_hot", "count"):
        yield layers.CategoryEncoding(7, mode)(tokens)
    yield layers.CategoryEncoding(7, "one_hot")(g.tokens([1], [6], [0]))
    yield layers.Discretization([-0.5, 0.0, 1.0])(x)
    if g.is_keras3:
        for settings in ({}, {"tie_weights": False, "logit_soft_cap": 2.0}):
            embedding = layers.ReversibleEmbedding(7, 3, **settings)
            yield embedding(embedding(tokens), reverse=True)
        yield layers.SpectralNormalization(layers.Dense(3))(x)
        yield layers.Pipeline([layers.Rescaling(2.0), layers.Dense(3)])(x)
        return
    for data_format in FORMATS:
        yield layers.LocallyConnected1D(3, 2, strides=2, data_format=data_format)(x)
    image = g.input(5, 6, 4)
    for data_format in FORMATS:
        yield layers.LocallyConnected2D(2, (2, 3), strides=(2, 1), data_format=data_format)(image)


def activations(g):
    layers = g.layers
    x = g.input(data=3 * g.constant(3, 5, 3, 4))
    names = (
        "linear relu elu selu gelu sigmoid hard_sigmoid tanh exponential softmax softplus softsign "
        "swish mish"
    )
    if g.is_keras3:
        names += (
            " relu6 leaky_relu celu glu hard_silu hard_swish hard_tanh hard_shrink soft_shrink "
            "tanh_shrink log_sigmoid log_softmax sparse_plus sparse_sigmoid squareplus"
        )
    else:
        yield layers.ThresholdedReLU(0.7)(x)
    for name in names.split():
        yield layers.Activation(name, name=f"as_{name}")(x)
    yield layers.ReLU()(x)
    yield layers.ReLU(6.0)(x)
    yield layers.ReLU(2.0, negative_slope=0.1)(x)
    yield layers.ReLU(2.0, negative_slope=0.1, threshold=0.5)(x)
    yield layers.ReLU(threshold=0.5)(x)
    yield layers.LeakyReLU()(x)
    yield layers.ELU(0.6)(x)
    yield layers.PReLU()(x)
    yield layers.PReLU(shared_axes=[1, 2])(x)
    yield layers.PReLU(shared_axes=[3])(x)
    yield layers.Softmax(axis=1)(x)
    yield layers.Softmax(axis=[1, 3])(x)


def normalizations(g):
    layers, x = g.layers, g.input(4, 5, 6)
    yield layers.BatchNormalization()(x)
    yield layers.BatchNormalization(axis=1, epsilon=0.1, scale=False)(x)
    yield layers.BatchNormalization(axis=2, center=False)(x)
    yield layers.LayerNormalization()(x)
    yield layers.LayerNormalization(axis=[1, 3], epsilon=0.1)(x)
    yield layers.LayerNormalization(axis=1, scale=False)(x)
    yield layers.GroupNormalization(3)(x)
    yield layers.GroupNormalization(-1, center=False)(x)
    yield layers.GroupNormalization(2, axis=1, epsilon=0.1)(x)
    yield layers.GroupNormalization(2)(g.input(6))
    yield layers.UnitNormalization()(x)
    yield layers.UnitNormalization(axis=[1, 2])(x)
    yield layers.Normalization()(x)
    yield layers.Normalization(axis=(1, 3))(x)
    yield layers.Normalization(axis=None, mean=0.5, variance=4.0, invert=True)(x)
    yield layers.Normalization(axis=1, mean=[1, 2, 3, 4], variance=[4, 3, 2, 1])(x)
    yield layers.Rescaling(0.5, -1)(x)
    yield layers.Rescaling([1, 2, 3, 4, 5, 6.5])(x)
    yield layers.Rescaling(1 / 255)(g.input(data=np.arange(12, dtype=np.uint8).reshape(3, 4)))
    if g.is_keras3:
        yield layers.LayerNormalization(rms_scaling=True)(x)
        yield layers.RMSNormalization()(x)
        yield layers.RMSNormalization(axis=[2, 3], epsilon=0.1)(x)
    else:
        yield layers.BatchNormalization(axis=[1, 3])(x)


def reshaping(g):
    layers = g.layers
    for rank in (1, 2, 3):
        x = g.input(*(5, 6, 4)[:rank], 7)
        ends = ((1, 2), (0, 3), (2, 0))[:rank] if rank > 1 else (1, 2)
        for name in ("ZeroPadding", "Cropping"):
            layer = getattr(layers, f"{name}{rank}D")
            yield layer(1)(x)
            yield layer(ends)(x)
            if rank > 1:
                yield layer(ends, data_format="channels_first")(x)
        up = getattr(layers, f"UpSampling{rank}D")
        yield up((2, 3, 1)[:rank] if rank > 1 else 3)(x)
        if rank > 1:
            yield up((3, 2, 2)[:rank], data_format="channels_first")(x)
    x = g.inputs[1]
    yield layers.Reshape((3, -1, 5))(x)
    yield layers.Permute((3, 1, 2))(x)
    yield layers.RepeatVector(2)(layers.Flatten()(x))
    yield layers.Flatten(data_format="channels_first")(x)
    yield layers.UpSampling2D((2, 3), interpolation="bilinear")(x)
    yield layers.UpSampling2D(2, interpolation="bicubic")(x)
    for interpolation in ("nearest", "bilinear"):
        yield layers.Resizing(7, 4, interpolation)(x)
        yield layers.Resizing(4, 9, interpolation, crop_to_aspect_ratio=True)(x)
    yield layers.CenterCrop(2, 3)(x)
    yield layers.CenterCrop(8, 5)(x)
    if g.is_keras3:
        yield layers.Resizing(3, 4, antialias=True)(x)
        yield layers.Resizing(9, 4, data_format="channels_first")(x)
        yield layers.ZeroPadding1D((1, 2), data_format="channels_first")(g.inputs[0])
        yield layers.Resizing(3, 9, pad_to_aspect_ratio=True, fill_value=2.0)(x)
    else:
        yield layers.RandomCrop(2, 4)(x)


def merging(g):
    layers = g.layers
    a, b, c, row = g.input(4, 5), g.input(4, 5), g.input(4, 1), g.input(5)
    for name in ("Add", "Multiply", "Average", "Maximum", "Minimum"):
        yield getattr(layers, name)()([a, b, c])
        yield getattr(layers, name)()([row, a])
    yield layers.Subtract()([a, b])
    yield layers.Concatenate()([a, c, b])
    yield layers.Concatenate(1)([a, b])
    yield layers.Dot(1)([a, c])
    yield layers.Dot(-1, normalize=True)([a, b])
    yield layers.Dot((1, 2))([row, a])
    yield layers.Dot(1)([row, row])


def training_aids(g):
    layers = g.layers
    x = g.input(data=g.random.uniform(0, 255, (3, 8, 9, 3)).astype(np.float32))
    yield layers.SpatialDropout1D(0.5)(g.input(4, 5))
    yield layers.SpatialDropout3D(0.5)(g.input(2, 3, 4, 5))
    y = layers.ActivityRegularization(0.1)(layers.Identity()(layers.RandomFlip()(x)))
    names = "Dropout SpatialDropout2D AlphaDropout GaussianDropout GaussianNoise RandomBrightness "
    names += "RandomContrast RandomRotation RandomZoom "
    if g.is_keras3:
        names += "RandomColorDegeneration RandomGrayscale RandomHue RandomSaturation "
        names += "RandomSharpness RandomShear RandomInvert RandomErasing RandomGaussianBlur "
        names += "RandomPerspective RandomElasticTransform"
        for name in ("AugMix", "CutMix", "MixUp", "RandAugment", "RandomColorJitter"):
            y = getattr(layers, name)()(y)
        y = layers.RandomPosterization(4)(y)
    for name in names.split():
        y = getattr(layers, name)(0.2)(y)
    yield layers.RandomTranslation(0.1, 0.2)(y)
    if not g.is_keras3:
        yield layers.RandomWidth(0.2)(layers.RandomHeight(0.2)(x))


def recurrent(g):
    layers, x, h, c = g.layers, g.input(5, 4), g.input(3), g.input(3)
    everything = {"return_sequences": True, "return_state": True}
    for layer, states in ((layers.SimpleRNN, [h]), (layers.GRU, [h]), (layers.LSTM, [h, c])):
        yield layer(3)(x)
        yield layer(3, go_backwards=True, use_bias=False, **everything)(x, initial_state=states)
        yield layer(3, activation="relu", return_sequences=True)(x)
        yield layer(3, activation="softsign", go_backwards=True, **everything)(x)
    yield layers.GRU(3, reset_after=False, recurrent_activation="hard_sigmoid")(x)
    yield layers.GRU(3, reset_after=False, activation="elu")(x)
    yield layers.GRU(3, recurrent_activation="softmax")(x)
    yield layers.LSTM(3, recurrent_activation="hard_sigmoid", dropout=0.5, unroll=True)(x)
    for mode in ("concat", "sum", "ave", "mul", None):
        yield layers.Bidirectional(layers.SimpleRNN(3, return_sequences=True), mode)(x)
    yield layers.Bidirectional(layers.LSTM(3, **everything))(x, initial_state=[h, c, c, h])
    backward, forward = (layers.GRU(3, go_backwards=way, **everything) for way in (True, False))
    yield layers.Bidirectional(backward, backward_layer=forward)(x)
    yield layers.Bidirectional(layers.GRU(3), backward_layer=layers.LSTM(2, go_backwards=True))(x)
    yield layers.RNN(layers.GRUCell(3), **everything)(x, initial_state=[h])
    cells = [layers.LSTMCell(3), layers.SimpleRNNCell(2), layers.GRUCell(4)]
    yield layers.RNN(cells, go_backwards=True, return_sequences=True)(x)
    yield layers.RNN([layers.LSTMCell(3), layers.LSTMCell(2)], return_state=True)(x)
    yield layers.Bidirectional(layers.RNN(layers.LSTMCell(3), return_sequences=True))(x)
    if not g.is_keras3:
        yield layers.LSTM(3, time_major=True, return_sequences=True)(x)


def sequences_of_images(g):
    layers, x = g.layers, g.input(3, 6, 5, 2)
    yield layers.ConvLSTM1D(2, 3, strides=2, return_state=True)(g.input(2, 7, 3))
    yield layers.ConvLSTM2D(3, (3, 2), padding="same", return_sequences=True, go_backwards=True)(x)
    yield layers.ConvLSTM3D(2, 2, use_bias=False)(g.input(2, 3, 4, 3, 2))
    yield layers.TimeDistributed(layers.Conv2D(3, 2))(x)
    inner = g.keras.Sequential([layers.Flatten(), layers.Dense(4), layers.BatchNormalization()])
    inner.build((None, 6, 5, 2))
    yield layers.TimeDistributed(inner)(x)


def masking(g):
    """Masks with gaps at the end, at the start and in the middle."""
    layers = g.layers
    tokens = g.tokens([3, 1, 2, 0, 0], [0, 0, 4, 5, 1], [2, 0, 3, 0, 6])
    others = g.tokens([1, 0, 2, 3, 0], [0, 1, 4, 5, 0], [2, 0, 0, 5, 6])
    x, z = (layers.Embedding(7, 4, mask_zero=True)(ids) for ids in (tokens, others))
    h, plain = g.input(3), g.input(5, 4)
    everything = {"return_sequences": True, "return_state": True}
    yield layers.LSTM(3, **everything)(x)
    yield layers.LSTM(3, activation="softsign", go_backwards=True, **everything)(x)
    yield layers.GRU(3, go_backwards=True)(x, initial_state=[h])
    yield layers.SimpleRNN(3, **everything)(x, initial_state=[h])
    yield layers.LSTM(3, **everything)(plain, initial_state=[h, h], mask=tokens > 0)
    yield layers.GRU(3, return_sequences=True, zero_output_for_mask=True)(x)
    yield layers.GRU(2)(layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x))
    yield layers.GRU(2)(layers.LSTM(3, return_sequences=True)(x))
    yield layers.RNN([layers.GRUCell(3), layers.LSTMCell(2)], return_sequences=True)(x)
    data = g.constant(3, 5, 4)
    data[g.data["in0"] == 0] = -1
    yield layers.Bidirectional(layers.GRU(2))(layers.Masking(-1.0)(g.input(data=data)))

    def pooled(y):
        return layers.GlobalAveragePooling1D()(y)

    chain = [layers.Dense(4), layers.Dropout(0.1), layers.LayerNormalization(), layers.ReLU()]
    yield pooled(g.keras.Sequential(chain)(x))
    yield pooled(layers.Conv1D(2, 1)(x))
    yield pooled(layers.TimeDistributed(layers.Dense(2))(x))
    for name in ("Add", "Multiply", "Maximum", "Concatenate"):
        for other in (z, plain):
            merged = getattr(layers, name)()([x, other])
            yield merged, pooled(merged)
    yield pooled(layers.Concatenate(1)([x, z]))
    yield layers.Attention()([x, z])
    yield pooled(layers.AdditiveAttention()([x, z], use_causal_mask=False))


def attention(g):
    layers, query, value, key = g.layers, g.input(4, 6), g.input(5, 6), g.input(5, 6)
    allowed = g.random.uniform(size=(3, 4, 5)) > 0.4
    allowed[..., 0] = True
    mask = g.input(data=allowed)
    yield layers.Attention()([query, value])
    yield layers.Attention(use_scale=True)([query, value, key], return_attention_scores=True)
    yield layers.Attention(use_scale=True, score_mode="concat")([query, value])
    yield layers.Attention()([query, query], use_causal_mask=True)
    yield layers.AdditiveAttention()([query, value, key])
    yield layers.AdditiveAttention(use_scale=False)([query, value])
    yield layers.Softmax()(g.input(4, 5), mask=mask)
    heads = layers.MultiHeadAttention
    yield heads(2, 3)(query, value)
    yield heads(2, 3, value_dim=4, use_bias=False, output_shape=(2, 5))(query, value, key=key)
    yield heads(2, 3)(query=query, value=value, attention_mask=mask)
    yield heads(2, 3)(query, value, attention_mask=mask, return_attention_scores=True)
    yield heads(2, 3)(query, query, use_causal_mask=True)
    image = g.input(3, 4, 5)
    yield heads(2, 3)(image, image, return_attention_scores=True)
    yield heads(2, 3, attention_axes=(1,))(image, image)
    tokens = g.tokens([3, 1, 2, 0, 0], [0, 0, 4, 5, 1], [2, 0, 3, 0, 6])
    for dropout in (0.0, 0.1):
        x = layers.Embedding(7, 4, mask_zero=True)(tokens)
        attended = heads(2, 3, dropout=dropout)(x, x, use_causal_mask=True)
        yield attended, layers.GlobalAveragePooling1D()(layers.Add()([x, attended]))
    if g.is_keras3:
        yield heads(2, 3, use_gate=True, sliding_window=2)(query, query)
        yield layers.GroupQueryAttention(3, 4, 2)(query, value, use_causal_mask=True)
        yield layers.GroupQueryAttention(3, 4, 2)(query, value, key, return_attention_scores=True)


def nesting(g):
    """Weights of nested models are stored in an order that depends on what is frozen."""
    keras, layers, x = g.keras, g.layers, g.input(4)
    shared = layers.Dense(4)
    left, right = keras.Input((4,)), keras.Input((4,))
    # tf-keras garbles an .h5 file if two models share a layer.
    entered = shared(left) if g.is_keras3 else left
    frozen = layers.Dense(4, trainable=False)(layers.BatchNormalization()(entered))
    deepest = keras.Sequential([keras.Input((4,)), layers.BatchNormalization(), layers.Dense(4)])
    inner = keras.Model([left, right], [deepest(frozen), layers.Dense(4)(right)])
    first, second = inner([x, shared(x)])
    yield inner([second, first])
    yield shared(shared(first))
    yield layers.Dense(4)(first)
    unbuilt = keras.Sequential([layers.Dense(2), layers.BatchNormalization()])
    yield unbuilt(x), unbuilt(first)
    unbuilt.trainable = False


def spectrograms(g):
    layer, x = g.layers.STFTSpectrogram, g.input(40, 2)
    for mode in ("log", "magnitude", "psd", "real", "imag", "angle", "stft"):
        yield layer(mode, 7, expand_dims=mode < "p")(x)
    for expand_dims in (False, True):
        first = {"data_format": "channels_first", "expand_dims": expand_dims}
        yield layer("psd", 8, 3, 16, padding="same", **first)(g.input(2, 30))


def application_layers(g):
    from keras.src.applications import convnext, inception_resnet_v2

    x = g.input(4, 5)
    scaled = convnext.StochasticDepth(0.1)(convnext.LayerScale(0.1, 5)(x))
    yield inception_resnet_v2.CustomScaleLayer(0.17)([x, scaled])


FOR_BOTH = [
    convolutions,
    transposed_convolutions,
    pools,
    channels_first,
    dense_layers,
    activations,
    normalizations,
    reshaping,
    merging,
    training_aids,
    recurrent,
    sequences_of_images,
    masking,
    attention,
    nesting,
]
