-- Writes torch7-models.tar.xz beside this file: small models, and what Torch7 computes for them.
--
-- It needs nn, nngraph, dpnn and rnn, and on the Lua path torch-rnn, fast-neural-style and waifu2x's
-- lib. Two of those define nn.LSTM, so it runs itself once more for torch-rnn.
require 'nngraph'
torch.setdefaulttensortype('torch.FloatTensor')
torch.manualSeed(1)
local folder = arg[1] or io.popen('mktemp -d'):read()

local function noise(...) return torch.rand(...):mul(2):add(-1) end
local function tokens(count, ...) return torch.rand(...):mul(count):floor():add(1) end
local function filled(container, ...)
  for _, module in ipairs{...} do container:add(module) end
  return container
end
local function chain(...) return filled(nn.Sequential(), ...) end
local function fan(...) return filled(nn.ConcatTable(), ...) end
local function with(module, fields)
  for key, value in pairs(fields) do module[key] = value end
  return module
end

local function leaves(value, list)
  list = list or {}
  if torch.isTensor(value) then table.insert(list, value:clone()) return list end
  for _, item in ipairs(value) do leaves(item, list) end
  return list
end

-- A line for each tensor: its role, its sizes, and its numbers.
local function record(file, role, value)
  for _, tensor in ipairs(leaves(value)) do
    local numbers = {}
    tensor:apply(function(number) table.insert(numbers, string.format('%.7g', number)) end)
    file:write(role, ';', table.concat(tensor:size():totable(), ' '), ';', table.concat(numbers, ' '), '\n')
  end
end

local function randomized(model)
  for _, weight in ipairs(model:parameters() or {}) do weight:uniform(-1, 1) end
  for _, module in ipairs(model:listModules()) do
    if module.running_var then
      module.running_mean:uniform(-1, 1)
      module.running_var:uniform(0.2, 1)
    end
  end
  return model
end

-- Options: `calls`, with an input for each further call; `saved`, which makes of the model what is
-- saved in its place; and `mode`, for torch.save.
local function case(name, model, input, options)
  options = options or {}
  randomized(model):evaluate()
  for _, gradient in ipairs(select(2, model:parameters()) or {}) do gradient:zero() end
  local path = folder .. '/' .. name
  torch.save(path .. '.t7', options.saved and options.saved(model) or model, options.mode)
  local file = io.open(path .. '.txt', 'w')
  for _, x in ipairs{input, unpack(options.calls or {})} do
    record(file, 'input', x)
    local copy = leaves(x)
    record(file, 'output', model:forward(torch.isTensor(x) and copy[1] or copy))
  end
  file:close()
end

-- An instance of a class that needs a GPU.
local function stand_in(class, fields)
  if not torch.getmetatable(class) then torch.class(class, 'nn.Module') end
  return with(torch.factory(class)(), fields)
end
cudnn = {}

if arg[1] then
  require 'LanguageModel'
  require 'TemporalAdapter'
  case('torch-rnn-layers', chain(nn.LSTM(3, 4), nn.VanillaRNN(4, 2), nn.TemporalAdapter(nn.Linear(2, 3))), noise(2, 5, 3))
  case('torch-rnn-states', nn.LSTM(3, 4), {noise(2, 4), noise(2, 4), noise(2, 5, 3)})
  for kind, norms in pairs{lstm = 1, rnn = 0} do
    local model = nn.LanguageModel{idx_to_token = {'a', 'b', 'c'}, model_type = kind, wordvec_size = 3,
                                   rnn_size = 4, num_layers = 2, dropout = 0.5, batchnorm = norms}
    randomized(model.net)
    case('torch-rnn-' .. kind, model, tokens(3, 2, 4),
         {calls = {tokens(3, 2, 4)}, saved = function() return {model = model, opt = {seed = 1}} end})
  end
  return
end

require 'rnn'
require 'fast_neural_style.InstanceNormalization'
require 'fast_neural_style.ShaveImage'
require 'fast_neural_style.TotalVariation'
-- InstanceNormalization needs the statistics of a batch of one, which nn's last revisions don't take.
function nn.SpatialBatchNormalization:updateOutput(x)
  if not self.train then return nn.BatchNormalization.updateOutput(self, x) end
  return nn.BatchNormalization.updateOutput(self, torch.cat(x, x, 1)):narrow(1, 1, x:size(1))
end
w2nn = {}
for _, name in ipairs{'AuxiliaryLossTable', 'InplaceClip01', 'LeakyReLU', 'ScaleTable'} do require(name) end

local conv, norm = nn.SpatialConvolution, nn.SpatialBatchNormalization
local function spatial()
  return fan(
    conv(3, 2, 3, 2, 2, 1, 1, 0), conv(3, 1, 2, 2):noBias(), nn.SpatialConvolutionMM(3, 2, 2, 3, 1, 2, 0, 1),
    nn.SpatialDilatedConvolution(3, 2, 2, 3, 1, 1, 1, 0, 3, 2),
    nn.SpatialFullConvolution(3, 1, 3, 2, 2, 1, 1, 0, 1, 0), nn.SpatialFullConvolution(3, 1, 2, 2, 1, 3, 0, 0, 0, 2),
    nn.SpatialConvolutionMap(nn.tables.random(3, 2, 2), 3, 2, 2, 2),
    nn.SpatialMaxPooling(3, 2, 2, 3, 1, 0), nn.SpatialMaxPooling(3, 2, 2, 2):ceil(),
    nn.SpatialDilatedMaxPooling(2, 2, 2, 2, 0, 0, 2, 3),
    nn.SpatialAveragePooling(3, 2, 2, 2, 1, 1), nn.SpatialAveragePooling(3, 3, 2, 3, 1, 1):ceil(),
    nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1):setCountExcludePad(),
    with(nn.SpatialAveragePooling(2, 3, 2, 2), {divide = false}), nn.SpatialSubSampling(3, 2, 3, 2, 2),
    chain(nn.Abs(), nn.SpatialLPPooling(3, 3, 3, 2)), nn.SpatialLPPooling(3, 2, 2, 2),
    nn.SpatialAdaptiveMaxPooling(2, 3), nn.SpatialAdaptiveAveragePooling(4, 2),
    chain(nn.SpatialMaxPooling(3, 3), fan(
      nn.SpatialUpSamplingNearest(2), nn.SpatialUpSamplingBilinear(3), nn.SpatialUpSamplingBilinear{oheight = 3, owidth = 5})),
    nn.SpatialZeroPadding(1, -2, -3, 1), nn.SpatialReflectionPadding(2, -3, -3, 1),
    nn.SpatialReplicationPadding(0, 1, 2, -5), chain(conv(3, 8, 5, 5), nn.PixelShuffle(2)),
    nn.SpatialCrossMapLRN(3, 0.5, 0.6, 2), nn.SoftMax(), nn.SpatialLogSoftMax(), nn.SpatialSoftMax())
end
case('spatial', spatial(), noise(2, 3, 7, 6))
case('spatial-without-batch', spatial(), noise(3, 7, 6))
case('depthwise', nn.SpatialDepthWiseConvolution(3, 2, 3, 3, 2, 2, 1, 1), noise(2, 3, 5, 5))
case('volumetric', fan(
  nn.VolumetricConvolution(2, 3, 2, 3, 1, 1, 2, 1, 1, 0, 0), nn.VolumetricDilatedConvolution(2, 1, 2, 2, 2, 1, 1, 1, 0, 0, 0, 1, 3, 2),
  nn.VolumetricFullConvolution(2, 1, 1, 2, 3, 1, 2, 1, 0, 1, 1, 0, 1, 0),
  nn.VolumetricMaxPooling(2, 3, 2, 1, 2, 2, 0, 1, 0):ceil(), nn.VolumetricAveragePooling(1, 3, 2),
  chain(nn.VolumetricBatchNormalization(2), nn.VolumetricDropout(0.2))), noise(1, 2, 3, 4, 5))
case('temporal', fan(nn.TemporalConvolution(3, 2, 4, 2), nn.TemporalMaxPooling(3, 2)), noise(2, 8, 3))
case('temporal-without-batch', fan(nn.TemporalConvolution(3, 2, 2), nn.TemporalMaxPooling(2)), noise(5, 3))
case('contrast', fan(
  nn.SpatialSubtractiveNormalization(2, torch.rand(3)), nn.SpatialDivisiveNormalization(2, torch.rand(3, 5), 0.5, 0.6),
  nn.SpatialContrastiveNormalization(2, torch.ones(3, 3))), noise(2, 2, 5, 6))

case('elementwise', chain(nn.MulConstant(4), fan(
  chain(nn.Abs(), fan(nn.Log(), nn.Sqrt(), nn.Power(1.5))), nn.Exp(), nn.Square(), nn.Clamp(-1, 2), nn.Clip(0, 3),
  nn.CReLU(1), nn.ELU(0.5), nn.GatedLinearUnit(), nn.GatedLinearUnit(1), nn.HardShrink(1), nn.HardTanh(),
  nn.LeakyReLU(0.2), nn.LogSigmoid(), nn.PReLU(), nn.PReLU(6), nn.ReLU(), nn.ReLU6(), nn.RReLU(), nn.Sigmoid(),
  nn.SoftPlus(), nn.SoftPlus(2), nn.SoftShrink(1), nn.SoftSign(), nn.Tanh(), nn.TanhShrink(), nn.Threshold(),
  nn.Threshold(1, -2), nn.Threshold(1, 1), w2nn.LeakyReLU(0.1), chain(nn.Mul(), w2nn.InplaceClip01()),
  nn.Add(6), nn.Add(6, true), nn.AddConstant(2), nn.AddConstant(noise(6)), nn.CAdd(2, 1), nn.CMul(6), nn.CMul(12),
  nn.SAdd(-1, true), nn.Dropout(0.3), nn.Dropout(0.3, true), nn.WhiteNoise(0.5), nn.Contiguous(),
  nn.Copy(), nn.GradientReversal(), nn.Identity(), nn.L1Penalty(1), nn.TotalVariation(1),
  nn.LogSoftMax(), nn.SoftMin(), nn.Normalize(2), nn.Normalize(1, 0.5), nn.Normalize(math.huge),
  nn.BatchNormalization(6, 0.1), nn.BatchNormalization(6, nil, nil, false), nn.LayerNormalization(6),
  nn.Linear(6, 3), nn.LinearNoBias(6, 2), nn.Maxout(6, 2, 3))), noise(2, 6))
case('vector', chain(nn.Linear(3, 4), nn.PReLU(4), fan(nn.SoftMax(), nn.Sum(1), nn.Squeeze(), nn.Add(4))), noise(3))
case('movement', fan(
  nn.View(12), nn.View(-1), nn.View(24), nn.View(6), nn.View(-1):setNumInputDims(3), nn.View(2, 2):setNumInputDims(2),
  nn.Reshape(12), nn.Reshape(4, 6), nn.Reshape(2, 6, true), nn.Reshape(24, false), nn.Collapse(3), nn.Collapse(4),
  nn.Squeeze(), nn.Squeeze(2, 3), nn.Squeeze(2), nn.Unsqueeze(2), nn.Unsqueeze(1, 2), nn.Transpose({1, 2}, {2, 4}),
  nn.Transpose({1, 3}):setNumInputDims(3), nn.Replicate(2), nn.Replicate(2, 2, 3), nn.Select(2, 3), nn.Select(-1, -2),
  nn.Narrow(4, 2, 2), nn.Narrow(-1, 2, -2), nn.Narrow(2, -1, 1), nn.Padding(1, 2, 3), nn.Padding(4, -1, nil, 7),
  nn.Padding(4, 2, 4, 1, 2), nn.Padding(2, -1, 4, 1, 3), nn.Max(2), nn.Min(1, 3), nn.Mean(-1), nn.Sum(2, nil, true, false)),
  noise(2, 3, 1, 4))
case('batch-of-one', fan(nn.View(12), nn.View(12):setNumInputDims(2), nn.Reshape(12), nn.Squeeze(nil, 2)), noise(1, 3, 4))
case('pairs', chain(filled(nn.ParallelTable(), nn.Identity(), nn.Exp()), fan(
  nn.CAddTable(), nn.CSubTable(), nn.CMulTable(), nn.CDivTable(), nn.CMaxTable(), nn.CMinTable(), nn.JoinTable(1),
  nn.JoinTable(1, 1), nn.JoinTable(-1), nn.Bilinear(4, 4, 2), nn.MM(true, false), nn.MM(false, true), nn.DotProduct(),
  nn.CosineDistance(), nn.PairwiseDistance(1), nn.PairwiseDistance(2), nn.MapTable(nn.Linear(4, 2)), nn.SelectTable(-1),
  chain(filled(nn.ParallelTable(), nn.Identity(), nn.Select(2, 1)), nn.MV(true)),
  chain(filled(nn.ParallelTable(), nn.Identity(), nn.View(4, 3)), nn.CAddTable()), w2nn.AuxiliaryLossTable(2))),
  {noise(3, 4), noise(3, 4)})
case('tables', fan(
  chain(nn.SplitTable(1, 2), fan(nn.NarrowTable(2, 2), nn.ReverseTable()), nn.FlattenTable()),
  chain(fan(nn.SplitTable(1), chain(nn.Tanh(), nn.SplitTable(1))), nn.ZipTable(), nn.SelectTable(2)),
  filled(nn.Parallel(1, 2), nn.Linear(4, 1), nn.Tanh()), nn.Bottle(nn.Linear(4, 2)), nn.Bottle(nn.Sum(2), 2, 1),
  filled(nn.Concat(3), nn.Identity(), nn.Narrow(3, 1)), nn.DontCast(nn.Tanh()), nn.Decorator(nn.Abs()),
  nn.SeqReverseSequence(2)), noise(2, 3, 4))
case('lookups', fan(nn.LookupTable(4, 3), nn.LookupTable(4, 3, 0, 0.8), nn.LookupTable(4, 3, 0, 1, 1), nn.OneHot(4)), tokens(4, 2, 5))
case('in-place', chain(nn.Linear(3, 4), fan(nn.Identity(), chain(nn.ReLU(true), nn.Linear(4, 4))), nn.CAddTable(true)), noise(2, 3))

-- Blocks of published models.
case('openface', chain(
  nn.Inception{inputSize = 3, kernelSize = {3}, kernelStride = {1}, outputSize = {2}, reduceSize = {2, 1, 2},
               pool = nn.SpatialLPPooling(3, 2, 4, 3, 1, 1), batchNorm = true},
  nn.FireModule(5, 2, 2, 2), nn.View(120), nn.Linear(120, 3), nn.Normalize(2)), noise(1, 3, 6, 5))
case('style', chain(
  nn.SpatialReflectionPadding(2, 2, 2, 2), fan(chain(conv(3, 3, 3, 3), nn.InstanceNormalization(3), nn.ReLU(true)), nn.ShaveImage(1)),
  nn.CAddTable(), nn.Tanh(), nn.MulConstant(150)), noise(2, 3, 4, 5),
  {saved = function(model) return {model = model, losses = {1, 2}, hook = function() return folder end} end})
local pool = nn.SpatialMaxPooling(2, 2, 2, 2)
case('enet', chain(
  fan(conv(3, 2, 2, 2, 2, 2), pool), nn.JoinTable(2), norm(5, 1e-3), nn.PReLU(5), nn.SpatialDropout(0.1),
  conv(5, 3, 1, 1), nn.SpatialMaxUnpooling(pool)), noise(2, 3, 5, 6))
case('waifu2x-text', chain(
  conv(3, 2, 3, 3), fan(nn.Identity(), chain(nn.Mean(3, 3), nn.Mean(2, 2), nn.View(-1, 2, 1, 1), nn.Sigmoid())), w2nn.ScaleTable(),
  with(nn.Identity(), {note = 'two\nlines', empty = '', bytes = torch.ByteTensor{10, 32, 0}})), noise(2, 3, 4, 5), {mode = 'ascii'})
case('doubles', chain(nn.Linear(3, 4), nn.BatchNormalization(4)):double(), noise(2, 3):double())
case('views', chain(conv(3, 2, 2, 2), nn.View(-1):setNumInputDims(3), with(nn.Linear(8, 3), {weight = noise(8, 3):t()})),
  noise(2, 3, 3, 3), {saved = function(model) model:get(1):getParameters() return model end})
case('serial', nn.Serial(chain(nn.Linear(3, 2), nn.Tanh())), noise(2, 3))
case('early-releases', chain(conv(3, 2, 3, 3, 1, 1, 1, 1), norm(2)), noise(2, 3, 3, 4), {saved = function(model)
  local old = model:clone()
  local first, second = old:get(1), old:get(2)
  first.padding, first.padW, first.padH, first.weight = 1, nil, nil, first.weight:view(2, -1)
  second.running_std, second.running_var = second.running_var:add(second.eps):pow(-0.5), nil
  return old
end})

-- nngraph.
local x, h = nn.Identity()():annotate{name = 'x'}, nn.Identity()():annotate{name = 'h'}
local sums = nn.CAddTable(){nn.Linear(3, 4)(x), nn.Linear(2, 4)(h)}
local gate, candidate = nn.SplitTable(2)(nn.Reshape(2, 2)(sums)):split(2)
local next_h = nn.CMulTable(){nn.Sigmoid()(gate), nn.Tanh()(candidate)}:annotate{name = 'next_h'}
local scores = nn.LogSoftMax()(nn.JoinTable(2){next_h, x}):annotate{name = 'scores'}
case('graph', nn.gModule({x, h}, {next_h, scores}), {noise(2, 3), noise(2, 2)},
  {saved = function(model) return {protos = {rnn = model, criterion = nn.ClassNLLCriterion()}} end})
local first = nn.Tanh()()
local last = nngraph.JustTable()(first):split(1)
for _ = 1, 40 do last = nn.CSubTable(){first, nn.Abs()(last)} end
case('long-graph', chain(nn.Linear(3, 3), nn.gModule({first}, {last})), noise(2, 3))

-- The rnn package.
case('sequences', fan(
  nn.SeqLSTM(3, 2), with(nn.SeqLSTM(3, 2), {batchfirst = true}), nn.SeqGRU(3, 2), nn.SeqBRNN(3, 2, true),
  nn.Sequencer(chain(nn.FastLSTM(3, 2), nn.Linear(2, 2))),
  chain(nn.SplitTable(1), fan(
    nn.Sequencer(nn.LSTM(3, 2)), nn.Sequencer(nn.GRU(3, 2)), nn.BiSequencer(nn.FastLSTM(3, 1)),
    nn.Sequencer(nn.Recurrent(2, nn.Linear(3, 2), nn.Linear(2, 2)))))), noise(3, 2, 3))
case('masks', chain(nn.LookupTableMaskZero(2, 3), nn.SplitTable(1), nn.Sequencer(fan(
  nn.FastLSTM(3, 2):maskZero(1), nn.GRU(3, 2):maskZero(1), nn.MaskZero(nn.Linear(3, 2), 1)))),
  torch.Tensor{{0, 2}, {1, 0}, {2, 1}})
case('steps', chain(nn.FastLSTM(3, 2), nn.GRU(2, 2)), noise(2, 3), {calls = {noise(2, 3), noise(2, 3)}})
case('remembered', chain(nn.SeqGRU(3, 2):remember('both'), nn.Sequencer(nn.LSTM(2, 2)):remember('eval')),
  noise(2, 2, 3), {calls = {noise(2, 2, 3)}})

-- cuDNN's modules, by nn's that compute the same.
local function half(first_channel) return chain(nn.Narrow(2, first_channel, 2), conv(2, 3, 2, 2)) end
case('cudnn-groups', filled(nn.Concat(2), half(1), half(3)), noise(2, 4, 3, 3), {saved = function(model)
  local a, b = model:get(1):get(2), model:get(2):get(2)
  return stand_in('cudnn.SpatialConvolution', {
    weight = torch.cat(a.weight, b.weight, 1), bias = torch.cat(a.bias, b.bias, 1), groups = 2, kW = 2, kH = 2})
end})
case('cudnn-others', chain(nn.Padding(2, 1), nn.Padding(2, -1), nn.TemporalConvolution(3, 2, 3, 2), nn.Clamp(0, 0.5),
                           nn.View(1, -1), nn.SoftMax(), nn.View(2, 3, 2)), noise(2, 5, 3), {saved = function(model)
  local own = model:get(3)
  return chain(stand_in('cudnn.TemporalConvolution', {weight = own.weight, bias = own.bias, kW = 3, kH = 3, dH = 2, padH = 1}),
               stand_in('cudnn.ClippedReLU', {ceiling = 0.5}), stand_in('cudnn.SoftMax', {}))
end})
case('cudnn-lstm', chain(nn.SeqBRNN(3, 2, true, nn.JoinTable(3)), nn.SeqBRNN(4, 2, true, nn.JoinTable(3))), noise(2, 4, 3), {saved = function(model)
  local matrices, biases = {}, {}
  local order = torch.LongTensor{1, 2, 3, 4, 7, 8, 5, 6}
  for _, layer in ipairs(model:findModules('nn.SeqLSTM')) do
    local rows = layer.weight:t():index(1, order)
    table.insert(matrices, rows:narrow(2, 1, layer.inputsize):contiguous():view(-1))
    table.insert(matrices, rows:narrow(2, layer.inputsize + 1, 2):contiguous():view(-1))
    for _, share in ipairs{0.25, 0.75} do table.insert(biases, layer.bias:index(1, order) * share) end
  end
  return stand_in('cudnn.BLSTM', {mode = 'CUDNN_LSTM', numDirections = 2, numLayers = 2, hiddenSize = 2,
                                  batchFirst = true, weight = torch.cat(torch.cat(matrices), torch.cat(biases))})
end})

assert(os.execute(string.format('%s %s %s', arg[-1], arg[0], folder)) == 0)
local archive = arg[0]:gsub('torch7_models.lua$', 'torch7-models.tar.xz')
assert(os.execute(string.format('tar --sort=name --owner=0 --group=0 --mtime=@0 -cJf %s -C %s .', archive, folder)) == 0)
