// The half of tfjs_models.py that needs TensorFlow.js. It saves layers models into the folder that
// is its argument. Then it runs each model there that lacks results, and writes `results.json`.
const fs = require('fs');
const path = require('path');
const tf = require('@tensorflow/tfjs');

const L = tf.layers;
const root = process.argv[2];
let seed = 1;
const noise = (shape, low = -1, high = 1) => tf.randomUniform(shape, low, high, 'float32', seed++);
const input = (name, ...shape) => tf.input({name, shape});
const chain = (x, ...layers) => layers.reduce((y, layer) => layer.apply(y), x);
const fan = (x, ...layers) => layers.flatMap(layer => layer.apply(x));

function windows() {
  const [image, steps, cube] = [input('image', 7, 6, 3), input('steps', 9, 3), input('cube', 4, 5, 3, 2)];
  const first = {dataFormat: 'channelsFirst'};
  const outputs = [
    ...fan(image,
      L.conv2d({filters: 2, kernelSize: [2, 3], strides: 2, padding: 'same', activation: 'relu'}),
      L.conv2d({filters: 2, kernelSize: 2, dilationRate: 2, useBias: false}),
      L.conv2d({filters: 2, kernelSize: 2, ...first}),
      L.conv2dTranspose({filters: 2, kernelSize: 3, strides: 2, padding: 'same'}),
      L.conv2dTranspose({filters: 1, kernelSize: [2, 3], strides: [1, 2]}),
      L.depthwiseConv2d({kernelSize: [3, 2], depthMultiplier: 2, padding: 'same'}),
      L.separableConv2d({filters: 2, kernelSize: 3, strides: 2}),
      L.maxPooling2d({poolSize: [3, 2], strides: 2, padding: 'same'}),
      L.averagePooling2d({poolSize: 3, strides: 2, padding: 'same'}),
      L.averagePooling2d({poolSize: 2, ...first}),
      L.globalAveragePooling2d({}), L.globalMaxPooling2d(first),
      L.cropping2D({cropping: [[1, 2], [3, 0]]}), L.zeroPadding2d({padding: [[0, 1], [2, 0]]}),
      L.upSampling2d({size: [1, 2]}), L.upSampling2d({size: [2, 1], interpolation: 'bilinear'}),
      L.flatten(first), L.rescaling({scale: 0.5, offset: -1})),
    ...fan(steps,
      L.conv1d({filters: 2, kernelSize: 4, strides: 2, padding: 'same'}),
      L.conv1d({filters: 2, kernelSize: 2, dilationRate: 3}),
      L.maxPooling1d({poolSize: 3, strides: 2}), L.averagePooling1d({poolSize: 2, padding: 'same'}),
      L.globalAveragePooling1d(), L.globalMaxPooling1d()),
    ...fan(cube,
      L.conv3d({filters: 2, kernelSize: [2, 3, 2], padding: 'same', strides: 2}),
      L.maxPooling3d({poolSize: 2}), L.averagePooling3d({poolSize: [1, 2, 3]})),
  ];
  return tf.model({inputs: [image, steps, cube], outputs});
}

function elementwise() {
  const [a, b] = [input('a', 3, 4), input('b', 3, 4)];
  const activations = 'elu selu relu relu6 linear sigmoid hardSigmoid softplus softsign tanh ' +
      'softmax logSoftmax gelu mish swish';
  const wide = L.dense({units: 4}).apply(L.rescaling({scale: 5}).apply(a));
  const flat = L.flatten().apply(a);
  const outputs = [
    ...fan(wide,
      ...activations.split(' ').map(activation => L.activation({activation})),
      L.reLU({maxValue: 2}), L.leakyReLU(), L.leakyReLU({alpha: 0.1}), L.elu(), L.prelu({}),
      L.prelu({sharedAxes: [1]}), L.thresholdedReLU({theta: 0.5}), L.softmax({axis: -1}),
      L.batchNormalization({}), L.batchNormalization({center: false, epsilon: 0.1}),
      L.layerNormalization({}), L.layerNormalization({axis: [1, 2], scale: false}),
      L.dropout({rate: 0.5}), L.spatialDropout1d({rate: 0.5}), L.alphaDropout({rate: 0.5}),
      L.gaussianDropout({rate: 0.5}), L.gaussianNoise({stddev: 1}),
      L.permute({dims: [2, 1]}), L.reshape({targetShape: [2, null]})),
    ...fan([a, b], L.add(), L.multiply(), L.average(), L.maximum(), L.minimum(),
      L.concatenate({axis: 1}), L.dot({axes: 2}), L.dot({axes: [1, 1], normalize: true})),
    L.repeatVector({n: 2}).apply(flat),
  ];
  return tf.model({inputs: [a, b], outputs});
}

function recurrent() {
  const [steps, state, film] = [input('steps', 5, 3), input('state', 2), input('film', 3, 4, 3, 2)];
  const all = {units: 2, returnSequences: true};
  const outputs = [
    ...fan(steps,
      L.simpleRNN({...all, activation: 'relu'}), L.gru({units: 2, goBackwards: true}),
      L.gru({...all, recurrentActivation: 'sigmoid', useBias: false}),
      L.lstm({...all, returnState: true}), L.lstm({units: 2, activation: 'softsign'}),
      L.bidirectional({layer: L.lstm(all), mergeMode: 'sum'}),
      L.bidirectional({layer: L.gru({units: 2}), mergeMode: 'concat'}),
      L.rnn({cell: L.gruCell({units: 2})}),
      L.rnn({cell: [L.lstmCell({units: 3}), L.lstmCell({units: 3}), L.gruCell({units: 2})]}),
      L.timeDistributed({layer: L.dense({units: 2, activation: 'tanh'})})),
    L.gru(all).apply(steps, {initialState: state}),
    L.convLstm2d({filters: 2, kernelSize: 2, padding: 'same'}).apply(film),
    L.timeDistributed({layer: tf.sequential({layers: [
      L.conv2d({filters: 2, kernelSize: 2, inputShape: [4, 3, 2]}), L.flatten(), L.dense({units: 2}),
    ]})}).apply(film),
  ];
  return tf.model({inputs: [steps, state, film], outputs});
}

function masks() {
  const [tokens, state] = [input('tokens', 6), input('state', 2)];
  const x = L.embedding({inputDim: 3, outputDim: 3, maskZero: true}).apply(tokens);
  const all = {units: 2, returnSequences: true};
  const outputs = [
    ...fan(x, L.lstm(all), L.gru({units: 2}), L.bidirectional({layer: L.lstm(all)})),
    L.gru(all).apply(x, {initialState: state}),
  ];
  return tf.model({inputs: [tokens, state], outputs});
}

// As Teachable Machine makes them.
function nested() {
  const image = input('image', 6, 5, 3);
  const x = chain(image, L.conv2d({filters: 3, kernelSize: 1}), L.batchNormalization({}));
  const trunk = tf.model({inputs: image, outputs: L.add().apply([x, image])});
  const features = tf.sequential({layers: [trunk, L.globalAveragePooling2d({})]});
  const head = tf.sequential({layers: [
    L.dense({units: 4, activation: 'relu', inputShape: [3]}),
    L.dense({units: 2, activation: 'softmax', useBias: false}),
  ]});
  return tf.sequential({layers: [features, head]});
}

function shared() {
  const [a, b] = [input('a', 3), input('b', 3)];
  const twin = tf.sequential({layers: [L.dense({units: 2, inputShape: [3]})]});
  const last = L.dense({units: 2});
  const outputs = [L.concatenate().apply([chain(a, twin, last), chain(b, twin, last)])];
  return tf.model({inputs: [a, b], outputs});
}

async function trained() {
  const model = tf.sequential({layers: [L.dense({units: 2, inputShape: [3]})]});
  model.compile({optimizer: 'adam', loss: 'meanSquaredError'});
  await model.fit(noise([4, 3]), noise([4, 2]), {verbose: 0});
  return model;
}

async function save(name, model) {
  for (const weight of model.weights)
    weight.write(noise(weight.shape, weight.name.includes('variance') ? 0.2 : -1));
  const folder = path.join(root, `js-${name}`);
  fs.mkdirSync(folder);
  await model.save(tf.io.withSaveHandler(async artifacts => {
    const {weightData, weightSpecs, ...file} = artifacts;
    file.weightsManifest = [{paths: ['./model.weights.bin'], weights: weightSpecs}];
    fs.writeFileSync(path.join(folder, 'model.json'), JSON.stringify(file));
    fs.writeFileSync(path.join(folder, 'model.weights.bin'), Buffer.from(weightData));
    return {};
  }), {includeOptimizer: true});
}

async function load(folder) {
  const file = JSON.parse(fs.readFileSync(path.join(folder, 'model.json')));
  const shards = file.weightsManifest.flatMap(group => group.paths);
  const bytes = Buffer.concat(shards.map(shard => fs.readFileSync(path.join(folder, shard))));
  const source = tf.io.fromMemory({
    ...file,
    weightSpecs: file.weightsManifest.flatMap(group => group.weights),
    weightData: new Uint8Array(bytes).buffer,
  });
  return file.modelTopology.node ? tf.loadGraphModel(source) : tf.loadLayersModel(source);
}

// Inputs that are called `tokens` hold 0, 1 and 2.
async function record(folder) {
  const model = await load(folder);
  const isGraph = model instanceof tf.GraphModel;
  const specs = isGraph ? model.inputs.filter(spec => spec.dtype) : model.inputs;
  const inputs = specs.map(spec => {
    const shape = spec.shape.map((size, axis) => size > 0 ? size : axis ? 5 : 2);
    return spec.name.includes('tokens') ? noise(shape, 0, 3).floor().cast(spec.dtype) : noise(shape);
  });
  const outputs = [isGraph ? await model.executeAsync(inputs) : model.predict(inputs)].flat();
  const listed = (names, tensors) => Object.fromEntries(
      names.map((name, i) => [name, tensors[i].arraySync()]));
  fs.writeFileSync(path.join(folder, 'results.json'), JSON.stringify({
    inputs: listed(isGraph ? model.inputNodes.slice(0, specs.length) : model.inputNames, inputs),
    outputs: outputs.map(tensor => tensor.arraySync()),
  }));
}

async function main() {
  for (const make of [windows, elementwise, recurrent, masks, nested, shared, trained])
    await save(make.name, await make());
  for (const name of fs.readdirSync(root)) {
    console.log(name);
    if (!fs.existsSync(path.join(root, name, 'results.json')))
      await record(path.join(root, name));
  }
}

main();
