// How the package that is built from kernels.ts behaves. Node and a browser both run these.

const STORAGE = 0x80, COPY = 0x4 | 0x8, VERTEX = 0x20;

function same(found, expected) {
  const [a, b] = [found, expected].map((value) => (typeof value === "object" ? `[${[...value]}]` : String(value)));
  if (a !== b) throw new Error(`found ${a} in place of ${b}`);
}

async function fails(action, type, words) {
  const error = await (async () => action())().then(() => undefined, (error) => error);
  if (error instanceof type && error.message.includes(words)) return error;
  throw new Error(`expected "${words}", found ${error}`);
}

const floats = (...values) => new Float32Array(values);
const integers = (...values) => new Int32Array(values);

/** `fresh` loads a copy of the package that has not connected. */
export function scenarios(k, gpu, device, fresh) {
  const { DeviceError, KernelFault, LaunchError, tensor, toDevice, wrap, zeros } = k;
  const bufferFor = (usage) => device.createBuffer({ size: 512, usage });
  const plainDevice = async () => (await gpu.requestAdapter()).requestDevice();

  return {
    async "typed arrays are copied in and out, and nothing beside them is touched"() {
      const memory = new Uint8Array(12).fill(9);
      const x = tensor(new Uint8ClampedArray([1, 2, 3, 4, 5, 6]), [2, 3]);
      await k.copy(x, { data: memory.subarray(1, 7), shape: [2, 3] });
      same(memory, [9, 1, 2, 3, 4, 5, 6, 9, 9, 9, 9, 9]);
    },

    async "shared and resizable memory"() {
      const memories = [new ArrayBuffer(4, { maxByteLength: 8 })];
      if (globalThis.SharedArrayBuffer) memories.push(new SharedArrayBuffer(4));
      for (const memory of memories) {
        const x = new Float32Array(memory).fill(3);
        await k.add(x, x, x);
        same(x, [6]);
      }
    },

    async "strides transpose, and gaps keep what is written to them meanwhile"() {
      const out = new Uint8Array(7);
      const x = { data: Uint8Array.of(1, 2, 3, 4), shape: [2, 2], strides: [1, 2] };
      const call = k.copy(x, { data: out, shape: [2, 2], strides: [4, 2] });
      out[1] = 7;
      await call;
      same(out, [1, 7, 3, 0, 2, 0, 4]);
      same(await (await toDevice({ data: out, shape: [2, 2], strides: [2, 4] })).read(), [1, 2, 3, 4]);
    },

    async "16-bit floats, booleans and 64-bit integers"() {
      const x = tensor(k.toBits([1.5, -2, 3], "float16"), [3], "float16");
      const out = await zeros("bfloat16", [3]);
      await k.narrow(x, tensor(Uint8Array.of(1, 1, 0), [3], "bool"), out, 0.5, true);
      same(k.fromBits(await out.read(), "bfloat16"), [0.75, -1, 0]);
      if (globalThis.Float16Array) {
        await k.narrow(Float16Array.of(4, 5, 6), tensor(Uint8Array.of(1, 0, 1), [3], "bool"), out, 2, true);
        same(k.fromBits(await out.read(), "bfloat16"), [8, 0, 12]);
      }
      const longs = new BigUint64Array(2);
      await k.wide(longs, 2n ** 64n - 1n, -3);
      same(longs, [2n ** 64n - 1n, 2n ** 64n - 4n]);
      await fails(() => k.wide(longs, 2 ** 60, 0), LaunchError, "pass a bigint");
    },

    async "a resident tensor is read, written, passed twice and destroyed"() {
      const x = await toDevice(floats(1, 2, 3));
      await k.add(x, x, x);
      same(await x.read(), [2, 4, 6]);
      x.write(floats(5, 5, 5));
      k.add(x, floats(1, 2, 3), x);
      const reading = x.read();
      x.destroy();
      same(await reading, [6, 7, 8]);
      await fails(() => k.add(x, x, x), LaunchError, "add: `x` has been destroyed");
      await fails(() => x.read(), LaunchError, "has been destroyed");
    },

    async "empty tensors"() {
      const none = await zeros("int32", [0]);
      same(await none.read(), []);
      await k.gather(integers(), none, integers());
      await fails(() => k.gather(none, integers(0), integers(0)), KernelFault, "reads x[0], but x has shape (0,)");
    },

    async "parts of the caller's own buffer"() {
      const buffer = bufferFor(STORAGE | COPY | VERTEX);
      const first = wrap(buffer, "float32", [2]);
      const second = wrap(buffer, "float32", [2], { offset: 256, strides: [2] });
      await first.write(floats(1, 2));
      await k.add(first, first, second);
      first.destroy();
      same(await wrap(buffer, "float32", [3], { offset: 256 }).read(), [2, 0, 4]);
      same(await second.read(), [2, 4]);
      await fails(() => second.write(floats(1, 2)), LaunchError, "needs a row-major tensor");
      await fails(() => wrap(buffer, "float32", [2], { offset: 4 }), LaunchError, "binds buffers at multiples of");
      await fails(() => wrap(buffer, "float32", [129]), LaunchError, "has 512 bytes, but the tensor needs 516");
      await fails(() => wrap(bufferFor(VERTEX), "int8", [1]), LaunchError, "usage STORAGE");
      await fails(() => k.add(buffer, second, second), LaunchError, "with `wrap`");
      same((await zeros("int8", [1], { usage: VERTEX })).buffer.usage & VERTEX, VERTEX);
    },

    async "two outputs in one allocation"() {
      const memory = new Int32Array(4);
      await k.both({ data: memory, shape: [2], strides: [2] }, { data: memory.subarray(1), shape: [2], strides: [2] });
      same(memory, [1, 2, 1, 2]);
      await fails(() => k.both(memory, memory), LaunchError, "cannot write one range of memory through two parameters");
    },

    async "calls that are not awaited take effect in order"() {
      const [total, step, other] = [floats(0), floats(0), floats(0)];
      const resident = await zeros("float32", [1]);
      for (let n = 1; n <= 40; n++) {
        step[0] = n;
        k.add(total, step, total);
        k.add(resident, total, resident);
      }
      k.add(resident, resident, other);
      resident.destroy();
      await k.synchronize();
      same([...total, ...other], [820, 2 * 11480]);
    },

    async "a call that is held back reads its inputs as earlier calls left them"() {
      const [early, late, out] = [floats(0), floats(0), floats(0)];
      const first = k.add(floats(1), floats(2), early);
      k.add(early, early, late);
      k.add(late, late, late);
      k.add(early, late, out);
      await first;
      early[0] = 100;
      await k.synchronize();
      same(out, [15]);

      const [halves, sums] = [floats(0, 5), floats(0, 0)];
      k.add(floats(1), floats(2), halves.subarray(0, 1));
      const call = k.add(halves, halves, sums);
      halves[1] = 100;
      await call;
      same(sums, [6, 10]);
    },

    async "each of many concurrent calls has its own results and its own fault"() {
      const outs = Array.from({ length: 500 }, () => integers(-1));
      const calls = outs.map((out, n) => k.gather(integers(n), integers(n % 7 ? 0 : n + 1), out));
      const check = async (call, n) => {
        if (n % 7 === 0) return fails(() => call, KernelFault, `x[${n + 1}]`);
        await call;
        same(outs[n], [n]);
      };
      await Promise.all(calls.map(check));
    },

    async "synchronize raises the first failure"() {
      k.gather(integers(1), integers(0), integers(0));
      k.gather(integers(1), integers(5), integers(0));
      k.gather(integers(1), integers(6), integers(0));
      const { kind, span } = await fails(k.synchronize, KernelFault, "out-of-bounds: thread (0,) reads x[5]");
      same([kind, span.file], ["out-of-bounds", "kernels.ts"]);
      await k.synchronize();
    },

    async "concurrent calls print in order"() {
      const lines = [];
      await Promise.all([1, 2].map((n) => k.say(n, { grid: 3 - n, print: (line) => lines.push(line) })));
      same(lines, ["1 0", "1 1", "2 0"]);
    },

    async "more workgroups than one axis holds"() {
      const out = new Int32Array(65537);
      await k.single(out);
      same(out.every((value, place) => value === place), true);
    },

    async "a reading that is larger than a page"() {
      const x = Float32Array.from({ length: 50_000 }, (_, place) => place);
      await k.add(x, x, x);
      same([x[1], x[49_999]], [2, 99_998]);
    },

    async "what is no tensor, no option or no device"() {
      const x = floats(1);
      const refuses = (words, ...given) => fails(() => k.add(...given), LaunchError, words);
      await refuses("`x` must be a typed array, { data, shape } or a tensor on the device, not Array", [1], x, x);
      await refuses("`x` must have a typed array as its data", { data: [1], shape: [1] }, x, x);
      await refuses("`x` is a promise", toDevice(x), x, x);
      await refuses("has 1 elements of data, but shape (2,) needs 2", { data: x, shape: [2] }, x, x);
      await refuses("with strides (3,) needs 4", { data: x, shape: [2], strides: [3] }, x, x);
      await refuses("an integer that is not negative", { data: x, shape: [1], strides: [-1] }, x, x);
      await refuses("an array of integers as its shape", { data: x }, x, x);
      await refuses("each extent must be below 2^31", { data: x, shape: [2 ** 31], strides: [0] }, x, x);
      await refuses("no extent may be negative", { data: x, shape: [-1] }, x, x);
      await refuses("32-bit offsets", { data: x, shape: [3], strides: [2 ** 30] }, x, x);
      await refuses("which Float32Array does not", { data: x, shape: [1], dtype: "float16" }, x, x);
      await refuses("which does not exist", { data: x, shape: [1], dtype: "constructor" }, x, x);
      for (const surplus of [x, [1], 1, tensor(x, [1]), toDevice(x), device, bufferFor(STORAGE)]) {
        await refuses("too many arguments", x, x, x, surplus);
      }
      await refuses("there is no option `block`", x, x, x, { block: 1 });
      await refuses("device= takes a GPUDevice", x, x, x, { device: gpu });
      await refuses("device= takes a GPUDevice", await toDevice(x), x, x, { device: gpu });
      await refuses("device= takes a GPUDevice", x, x, x, { device: gpu, grid: 0 });
      await fails(() => k.say(1, { grid: [2 ** 30, 2 ** 30] }), LaunchError, "the GPU runs fewer than 2^31");
      await fails(() => k.connect({}), LaunchError, "connect takes a GPUDevice or a GPU");
      await k.add(x, x, x);
      same(x, [2]);
    },

    async "an output that is transferred too early"() {
      const out = floats(0);
      const call = k.add(floats(1), floats(1), out);
      structuredClone(out.buffer, { transfer: [out.buffer] });
      await fails(() => call, LaunchError, "`out` was transferred");
    },

    async "a device with the default limits"() {
      const options = { device: await plainDevice() };
      const out = new Int32Array(32);
      await fails(() => k.crowd(out, options), LaunchError, "needs 512 threads in a workgroup, but the device's");
      await fails(() => k.hoard(out, options), LaunchError, "needs 20000 bytes of shared memory");
      await fails(() => k.many(...Array(8).fill(out), options), LaunchError, "needs 9 storage buffers");
      await fails(() => zeros("float32", [2 ** 27], options), LaunchError, "maxBufferSize is 268435456");
      const large = new Float32Array(2 ** 25 + 1);
      await fails(() => k.add(large, large, large, options), LaunchError, "`x` needs 134217732 bytes");
      const [here, there] = [await zeros("float32", [1]), await zeros("float32", [1], options)];
      await fails(() => k.add(here, there, here), LaunchError, "`y` is on another device than `x`");
      await k.add(floats(1), floats(2), there);
      same(await there.read(), [3]);
      await k.hoard(out);
      same(out[0], 31);
      options.device.destroy();
    },

    async "what WebGPU refuses is an error, and the next call works"() {
      const [x, out] = [await toDevice(floats(1)), floats(7)];
      x.buffer.destroy();
      await fails(() => k.add(x, x, out), DeviceError, "add: WebGPU reports:");
      same(out, [7]);
      await fails(() => zeros("int8", [1], { usage: 1 }), DeviceError, "WebGPU reports:");
      await fails(() => wrap(bufferFor(STORAGE), "int8", [1]).read(), DeviceError, "usage");
      await k.add(out, out, out);
      same(out, [14]);
    },

    async "a lost device"() {
      const options = { device: await plainDevice() };
      const x = await zeros("float32", [1], options);
      const call = k.add(x, x, x);
      options.device.destroy();
      await fails(() => call, DeviceError, "the WebGPU device is lost");
      await fails(() => k.add(x, x, x), DeviceError, "the WebGPU device is lost");
      await fails(() => x.read(), DeviceError, "the WebGPU device is lost");
    },

    async "another package takes the same tensors, and connects when it must"() {
      const other = await fresh();
      const x = await toDevice(floats(1));
      await other.add(x, x, x);
      same(await x.read(), [2]);
      const out = floats(1);
      if (!globalThis.navigator?.gpu) {
        await fails(() => other.add(out, out, out), other.LaunchError, "there is no WebGPU here");
        other.connect(gpu);
      }
      await Promise.all([other.add(out, out, out), other.add(out, out, out)]);
      same(out, [4]);
    },
  };
}

/** What went wrong in each scenario, or null. */
export async function outcomes(k, gpu, fresh) {
  const device = await k.connect(gpu);
  const found = {};
  for (const [name, scenario] of Object.entries(scenarios(k, gpu, device, fresh))) {
    found[name] = await scenario().then(() => null, (error) => error.stack);
  }
  return found;
}
