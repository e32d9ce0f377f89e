"""Every layer that the ncnn reader has, with varied settings. support.ncnn_models has the form."""

import numpy as np

from support.ncnn_models import Net

# Channels that are multiples of 4 make ncnn pack its blobs.
VECTOR, MATRIX, IMAGE, VOLUME = (12,), (8, 7), (8, 9, 11), (4, 5, 6, 7)
RANDOM = np.random.default_rng(1)
POSITIVE = RANDOM.uniform(0.1, 0.9, IMAGE).astype(np.float32)
SCORES = RANDOM.dirichlet([0.3] * 3, 7 * 9 * 4).astype(np.float32).reshape(-1)


def codes(text):
    return f"{len(text)}," + ",".join(str(ord(letter)) for letter in text)


ELEMENTWISE = [
    *(
        (kind, IMAGE)
        for kind in ["AbsVal", "BNLL", "Erf", "Mish", "Sigmoid", "Softplus", "Swish", "TanH"]
    ),
    *(
        (kind, IMAGE)
        for kind in ["ReLU", "ELU", "SELU", "CELU", "GELU", "HardSigmoid", "HardSwish", "Shrink"]
    ),
    ("ReLU 0=0.1; ELU 0=0.7; SELU 0=1.2 1=0.8; CELU 0=0.6; GELU 0=1; Dropout 0=0.5", IMAGE),
    ("HardSwish 0=0.166667 1=0.5; HardSigmoid 0=0.4 1=0.3; Dropout; DeepCopy; Noop", MATRIX),
    ("Clip 0=-0.5 1=6e-1", IMAGE),
    ("Clip 1=0.25; Threshold 0=-0.3", VOLUME),
    ("Shrink 0=0.2 1=0.7", IMAGE),
    ("Packing 0=4", IMAGE),
    ("Exp; Log 0=10.0 1=2.0 2=0.5; Exp 0=2.0 1=0.5 2=1.0; Log; Power 0=1.5 1=2.0 2=0.25", IMAGE),
    *((f"UnaryOp 0={code}", POSITIVE) for code in range(28) if code not in (6, 25)),
    ("BinaryOp 0=0 1=1 2=1.5; UnaryOp 0=25", POSITIVE),
    *((f"BinaryOp 0=2 1=1 2=3.0; UnaryOp 0={code}", IMAGE) for code in (2, 3, 18, 19, 20)),
    *((f"BinaryOp 0={code}", POSITIVE, POSITIVE[::-1] + 0.25) for code in range(19)),
    *((f"BinaryOp 0={code} 1=1 2=0.3", POSITIVE) for code in (1, 3, 6, 7, 8, 9, 11)),
    ("BinaryOp 0=1", IMAGE, (8,)),
    ("BinaryOp 0=1", IMAGE, (11,)),
    ("BinaryOp 0=1", (8,), (8, 9, 8)),
    ("BinaryOp 0=2", (8, 9), IMAGE),
    ("BinaryOp 0=1", VOLUME, (4, 1, 6)),
    ("BinaryOp 0=0", (8, 1, 11), (1, 9, 1)),
    ("BinaryOp 0=1", (1,), MATRIX),
    ("Eltwise 0=0", IMAGE, IMAGE, IMAGE),
    ("Eltwise 0=1 -23301=2,0.5,-2.0", IMAGE, IMAGE),
    ("Eltwise 0=2", MATRIX, MATRIX),
    ("Bias 0=8 | F8; PReLU 0=8 | F8; Scale 0=8 1=1 | F8 F8", IMAGE),
    ("PReLU 0=1 | F1; Scale 0=8 | F8; PReLU 0=8 | F8", MATRIX),
    ("PReLU 0=12 | F12; Scale 0=12 1=1 | F12 F12", VECTOR),
    ("Scale 0=-233", IMAGE, (8,)),
    ("GLU 0=0; GLU 0=-1", (8, 3, 6)),
]
MOVEMENT = [
    *((f"Permute 0={order}", VOLUME) for order in range(24)),
    *((f"Permute 0={order}", IMAGE) for order in range(1, 6)),
    ("Permute 0=1", MATRIX),
    ("Reshape 0=-1 1=4; Reshape 0=0 1=2 2=-1; Reshape 0=3 1=-1 11=2 2=0; Flatten", IMAGE),
    ('Reshape 6="*(0h,2),-1,//(0c,4)"', IMAGE),
    ('Reshape 6="1w,floor(/(+(1h,1),2.0)),max(-(0w,4),neg(3))"', (12,) * 2 + (12,), (3, 35, 12)),
    ("Squeeze 0=1 1=1; ExpandDims -23303=2,0,-1; Squeeze -23303=2,0,1", (8, 1, 5)),
    ("Squeeze 0=1 1=1 2=1", (1, 1, 1)),
    ("Concat 0=0", IMAGE, (3, 9, 11)),
    ("Concat 0=-1", VOLUME, (4, 5, 6, 2)),
    ("Slice 1>3 -23300=3,2,-233,-233 1=2", IMAGE),
    ("Slice 1>2 -23300=2,3,4", IMAGE),
    ("Slice 1>3 -23302=2,2,-3 1=1", IMAGE),
    ("Slice 1>2 0=4,-233", MATRIX),
    ("Split 1>2; ReLU 1>1; TanH 1>1", IMAGE),
    ("Crop 0=1 1=2 2=3 3=4 4=-233 5=9 7=1", IMAGE),
    ("Crop 0=2 13=1 3=-233 4=3 14=2 5=-233", VOLUME),
    ("Crop 0=1 1=2", IMAGE, (5, 4, 6)),
    ("Crop 0=1 1=2", IMAGE, (4, 6)),
    ("Crop -23309=2,1,-5 -23310=2,-233,-1 -23311=2,0,-1", IMAGE),
    ("Crop -23309=2,2,1 -23310=2,100,0", MATRIX),
    ('Crop 19="-(0w,1w),1" 20="0w,1h" 21="2,1"', IMAGE, (4, 6)),
    ("CopyTo 0=1 1=2 2=4", IMAGE, (4, 3, 5)),
    ("CopyTo -23309=1,-6 -23311=1,2", IMAGE, (8, 9, 5)),
    ("Padding 0=1 1=2 2=3 3=0 5=-1.5 7=4 8=1", IMAGE),
    ("Padding 0=1 1=2 2=3 3=4 4=1; Padding 0=2 2=1 4=2", MATRIX),
    ("Padding 0=1 3=2 4=2 7=2 8=1", VOLUME),
    ("Padding 0=1 1=1 2=2 6=8 | F8", IMAGE),
    ("Tile 0=1 1=3; Tile -23302=2,2,3", IMAGE),
    ("Tile -23302=3,2,1,3", MATRIX),
    ("Flip -23300=2,0,-1", IMAGE),
    ("ShuffleChannel 0=2; ShuffleChannel 0=4 1=1", (24, 3, 5)),
    ("Reorg 0=2", IMAGE),
    ("Reorg 0=3 1=1", IMAGE),
    ("PixelShuffle 0=2; Reorg 0=2 1=1", IMAGE),
    ("PixelShuffle 0=2 1=1; Reorg 0=2", IMAGE),
    ("MemoryData 0>1 0=11 1=1 2=8 | F88; BinaryOp 0=2", IMAGE),
    ("MemoryData 0>1 0=7 21=0 | H7; BinaryOp", MATRIX),
    ("MemoryData 0>1 0=7 1=6 11=5 2=1 | F210; BinaryOp", VOLUME),
    ("Embed 0=5 1=7 2=1 3=35 | T35 F5", np.array([3, 0, 6, -2, 9], np.int32)),
]
WINDOW = [
    ("Convolution 0=4 1=3 6=288 | T288", IMAGE),
    ("Convolution 0=5 1=3 11=2 2=2 12=1 3=1 13=2 4=1 15=2 14=0 16=3 5=1 6=240 | H240 F5", IMAGE),
    ("Convolution 0=3 1=3 4=1 18=0.5 6=81 9=1 | Q81", (3, 6, 7)),
    ("Convolution 0=4 1=2 3=2 4=-233 6=128 9=2 -23310=1,0.2 | T128", IMAGE),
    ("Convolution 0=3 1=4 11=2 3=2 4=-234 6=192 18=1.5 | T192", IMAGE),
    ("ConvolutionDepthWise 0=8 1=2 2=3 3=2 4=-233 6=32 7=8 18=-2.0 | T32", IMAGE),
    ("Convolution1D 0=2 1=4 4=-233 6=64 18=0.5 | T64", MATRIX),
    ("Convolution 0=4 1=4 3=2 4=-234 6=512 9=3 -23310=2,0,1.0 | T512", IMAGE),
    ("Convolution 0=4 1=1 5=1 6=48 9=4 | T48 F4", VECTOR),
    ("Convolution 0=4 1=3 4=1 5=1 19=1 9=5", IMAGE, (4, 8, 3, 2), (4,)),
    ("ConvolutionDepthWise 0=8 1=3 4=1 6=72 7=8 9=6 -23310=2,0.2,0.5 | T72", IMAGE),
    ("ConvolutionDepthWise 0=6 1=2 3=2 5=1 6=96 7=2 | T96 F6", IMAGE),
    ("Convolution1D 0=4 1=3 2=2 4=1 15=2 5=1 6=96 | T96 F4", MATRIX),
    ("ConvolutionDepthWise1D 0=8 1=3 3=2 4=-233 6=24 7=8 | T24", MATRIX),
    ("Convolution3D 0=3 1=2 11=3 21=1 3=2 13=1 4=1 24=0 17=2 5=1 6=72 | T72 F3", VOLUME),
    ("ConvolutionDepthWise3D 0=4 1=2 22=2 6=32 7=4 | T32", VOLUME),
    ("Deconvolution 0=4 1=3 11=2 3=2 4=1 14=0 18=1 19=0 5=1 6=192 9=1 | T192 F4", IMAGE),
    ("Deconvolution 0=3 1=3 3=2 4=-233 20=22 21=18 6=216 | T216", IMAGE),
    ("Deconvolution 0=3 1=3 2=2 3=2 4=-234 20=22 21=18 6=216 | T216", IMAGE),
    ("DeconvolutionDepthWise 0=6 1=2 3=3 18=2 5=1 6=96 7=2 | T96 F6", IMAGE),
    ("Deconvolution1D 0=4 1=3 3=2 4=1 15=0 18=1 6=96 | T96", MATRIX),
    ("DeconvolutionDepthWise1D 0=8 1=4 3=2 6=32 7=8 | T32", MATRIX),
    ("Deconvolution3D 0=2 1=2 3=2 23=1 4=1 24=0 20=1 5=1 6=64 | T64 F2", VOLUME),
    ("DeconvolutionDepthWise3D 0=4 1=2 3=2 6=32 7=4 | T32", VOLUME),
    *(
        (f"Pooling 0={kind} 1=3 11=4 2=3 12=2 3={pad} 5={mode} 6={counts}", (channels, 9, 12))
        for kind, counts, channels in ((0, 0, 8), (1, 0, 8), (1, 1, 3))
        for mode, pad in ((0, 0), (0, 1), (1, 1), (2, 0), (3, 0))
    ),
    ("Pooling 0=0 4=1", IMAGE),
    ("Pooling 0=1 4=1 1=7", IMAGE),
    ("Pooling 0=1 7=1 8=4 18=-233", IMAGE),
    ("Pooling 0=1 7=1 8=3 18=6", IMAGE),
    ("Pooling 0=0 7=1 8=2 18=4", IMAGE),
    ("Pooling1D 0=1 1=3 2=2 3=1 14=0; Pooling1D 4=1", MATRIX),
    ("Pooling3D 0=0 1=2 21=3 2=2 22=1 3=1 23=0 5=1", VOLUME),
    ("Pooling3D 0=1 7=1 8=7 18=3 28=1", VOLUME),
]
MATRICES = [
    ("InnerProduct 0=5 1=1 2=3960 9=1 | T3960 F5", IMAGE),
    ("InnerProduct 0=5 2=35 | H35", MATRIX),
    ("InnerProduct 0=5 2=280 | T280", MATRIX),
    ("Gemm 3=1 5=1 6=1 8=5 9=7 10=4 | T35 T5", MATRIX),
    ("Gemm 0=0.5 1=2.0 2=1 4=1 6=1 7=3 8=7 9=8 10=3 14=1 | T24 T21", MATRIX),
    ("Gemm 5=1 6=1 7=8 8=5 9=7 10=1 11=1 | T35 T8", (8, 1, 7)),
    ("Gemm 5=1 6=1 8=5 9=7 10=-1 | H35", MATRIX),
    ("Gemm", MATRIX, (7, 5), (8,)),
    ("Gemm 2=1 3=1", MATRIX, (5, 8), (5,)),
    ("MatMul", IMAGE, (11, 3)),
    ("MatMul 0=1", VOLUME, (5, 3, 7)),
    ("MatMul 0=1", (11,), IMAGE),
    ("MatMul", MATRIX, (7,)),
    ("MatMul", VECTOR, VECTOR),
    (f"Einsum -23300={codes('imk,mj->ijk')}", IMAGE, (9, 4)),
    ("MultiHeadAttention 0=8 1=2 2=56 3=7 4=7 | T56 F8 T56 F8 T56 F8 T56 F7", MATRIX),
    (
        "MultiHeadAttention 0=6 1=3 2=42 3=4 4=5 5=1 6=0.3 | T42 F6 T24 F6 T30 F6 T42 F7",
        *(MATRIX, (9, 4), (9, 5), (8, 9)),
    ),
    ("SDPA", IMAGE, (2, 5, 11), (2, 5, 6)),
    ("SDPA 5=1 6=0.5", IMAGE, (8, 5, 11), (8, 5, 6), (8, 9, 5)),
    ("RotaryEmbed", (3, 5, 8), (5, 4), (5, 4)),
    ("RotaryEmbed 0=1", (3, 5, 8), (5, 4), (5, 4)),
    ("RNN 0=5 1=35 2=1 | T35 T5 T25", MATRIX),
    ("RNN 2>2 0=5 1=70 2=2 | T70 T10 T50", MATRIX, (2, 5)),
    ("GRU 0=5 1=105 | H105 T20 H75", MATRIX),
    ("GRU 2>2 0=4 1=168 2=2 | T168 T32 T96", MATRIX, (2, 4)),
    ("LSTM 0=5 1=140 2=1 | T140 T20 T100", MATRIX),
    ("LSTM 3>3 0=4 1=224 2=2 | T224 T32 T128", MATRIX, (2, 4), (2, 4)),
]
NORMS = [
    *((f"Softmax 0={axis} 1=1", VOLUME) for axis in (0, 1, 2, -1)),
    ("Softmax", MATRIX),
    ("BatchNorm 0=8 1=0.01 | F8 F8 P8 F8", IMAGE),
    ("BatchNorm 0=12 | F12 F12 P12 F12", VECTOR),
    ("LayerNorm 0=11 1=1e-5 | F11 F11; LayerNorm 0=99 2=0; RMSNorm 0=99 | F99", IMAGE),
    ("LayerNorm 0=42 | F42 F42; RMSNorm 0=210 2=0", VOLUME),
    ("GroupNorm 0=2 1=8 2=1e-5 | F8 F8; InstanceNorm 0=8 | F8 F8; InstanceNorm 2=0", IMAGE),
    ("GroupNorm 0=3 1=12 | F12 F12", VECTOR),
    ("Normalize 3=8 | F8", IMAGE),
    ("Normalize 0=1 1=1 2=3.0 3=1 9=1 | F1; Normalize 0=1 2=0.5 3=8 4=0 9=2 | F8", IMAGE),
    ("LRN 1=3 2=0.5 3=0.6 4=2.0; LRN", IMAGE),
    ("LRN 0=1 1=3; LRN 0=1 1=4", IMAGE),
    ("MVN; MVN 0=1 1=1 2=0.1", IMAGE),
    *((f"Reduction 0={kind} 1=0 2=0.5 -23303=2,0,-1 5=1", POSITIVE + 0.5) for kind in range(11)),
    ("Reduction 0=3", VOLUME),
    ("Reduction 0=4 1=0 -23303=1,1 4=1 5=1", VOLUME),
    ("CumulativeSum 0=1; CumulativeSum 0=-1", IMAGE),
]
SAMPLING = [
    *(
        (f"Interp 0={kind} {sizes} 6={aligns}", IMAGE)
        for kind, aligns in ((1, 0), (2, 0), (2, 1), (3, 0), (3, 1))
        for sizes in ("1=2.0 2=3.0", "1=1.7 2=0.6", "3=14 4=7")
    ),
    ("Interp 0=2 2=2.0", MATRIX),
    ("Interp 0=2 3=3 4=5", VECTOR),
    ("Interp 0=2 5=1", IMAGE, (2, 13, 6)),
    ('Interp 0=1 9="*(1w,2),trunc(*(0h,1.5))"', IMAGE, (2, 13, 6)),
    ("GridSample", IMAGE, (5, 6, 2)),
    ("GridSample 0=2 1=2 2=1 3=1", IMAGE, (2, 5, 6)),
    ("GridSample 0=3 1=3", IMAGE, (5, 6, 2)),
    ("GridSample 1=3", IMAGE, RANDOM.uniform(-9, 9, (5, 6, 2)).astype(np.float32)),
    ("GridSample 0=1 1=2", VOLUME, (3, 2, 4, 3)),
]
PRIORS = "PriorBox 2>1 -23300=1,8.0 -23301=1,14.0 -23302=1,2.0 9=-233 10=-233 13=0.5"
ANCHORS = "-23304=8,10.0,14.0,23.0,27.0,37.0,58.0,81.0,82.0"
DETECTION = [
    (PRIORS, (2, 7, 9), (3, 30, 40)),
    ("PriorBox -23300=2,8.0,5.0 -23302=1,3.0 3=0.3 7=0 8=1 9=40 10=30 11=4.0 14=1 15=1", IMAGE),
    (
        f"{PRIORS}; DetectionOutput 0=3 1=0.3 2=40 3=30 4=0.6",
        *((2, 7, 9), (3, 30, 40), (7 * 9 * 16,), SCORES),
    ),
    ("YoloDetectionOutput 0=3 1=2 2=0.3 -23304=4,1.0,2.0,3.0,1.5", (16, 4, 5)),
    (
        f"Yolov3DetectionOutput 0=3 1=2 2=0.4 {ANCHORS} -23306=2,32.0,16.0"
        " -23305=4,1073741824,1077936128,0,1065353216",
        *((16, 3, 4), (16, 6, 8)),
    ),
]
INT8 = [
    ("Convolution 0=4 1=3 4=1 5=1 6=288 8=2 9=1 | I288 F4 S4 S1", IMAGE),
    ("Convolution 0=3 1=3 6=81 8=1 | T81 S3 S1", (3, 6, 7)),
    # Not packed, because ncnn then divides by its scales with only 12 bits.
    ("ConvolutionDepthWise 0=6 1=3 6=54 7=6 8=1 | I54 S6 S1", (6, 7, 8)),
    ("ConvolutionDepthWise 0=6 1=2 6=96 7=2 8=1 | I96 S2 S1", IMAGE),
    ("ConvolutionDepthWise 0=6 1=3 6=54 7=6 8=2 | I54 S1 S1", (6, 7, 8)),
    ("InnerProduct 0=5 1=1 2=60 8=2 | I60 F5 S5 S1", VECTOR),
]
FAMILIES = ELEMENTWISE, MOVEMENT, WINDOW, MATRICES, NORMS, SAMPLING, DETECTION
CASES = [Net(*case) for family in FAMILIES for case in family]
INT8_CASES = [Net(*case) for case in INT8]
