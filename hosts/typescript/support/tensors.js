// Makes tensors, and keeps them on a device.

import { bufferSize, padded, STORAGE, TENSOR_USAGE } from "./buffers.js";
import { onDevice, readyDevice } from "./connection.js";
import { ARRAYS, dtypeOf, itemSize } from "./dtypes.js";
import { LaunchError, refusal } from "./errors.js";
import { product } from "./grid.js";
import { inTurn, tracked } from "./order.js";
import { Session } from "./session.js";
import { describe, tupleText } from "./text.js";
import { byteLength, isRowMajor, layoutOf, packed, viewOf } from "./views.js";

/** @import * as api from "./api.js" */
/** @import { Layout } from "./views.js" */

/** @implements {api.DeviceTensor} */
class DeviceTensor {
  #ownsBuffer;
  isDestroyed = false;

  /** @param {Layout} layout @param {GPUDevice} device @param {GPUBuffer} buffer @param {number} offset
   * @param {boolean} ownsBuffer */
  constructor({ dtype, shape, strides }, device, buffer, offset, ownsBuffer) {
    this.dtype = dtype;
    this.shape = Object.freeze(shape);
    this.strides = Object.freeze(strides);
    this.device = device;
    this.buffer = buffer;
    this.offset = offset;
    this.#ownsBuffer = ownsBuffer;
  }

  read() {
    return tracked(this.#read());
  }

  /** @param {api.TypedArray} data */
  write(data) {
    return tracked(this.#write(data));
  }

  destroy() {
    this.isDestroyed = true;
    if (this.#ownsBuffer) inTurn({}, async () => this.buffer.destroy());
  }

  async #read() {
    const { length } = viewOf("the tensor", this);
    const range = { buffer: this.buffer, offset: this.offset, size: padded(length) };
    const copy = (/** @type {Uint8Array[]} */ [bytes]) => bytes.slice(0, length);
    const bytes = await inTurn({}, () => Session.of(this.device).submit(({ read }) => read(range), copy));
    return new ARRAYS[this.dtype](/** @type {ArrayBuffer} */ (packed(this, bytes).buffer));
  }

  /** @param {api.TypedArray} data */
  async #write(data) {
    viewOf("the tensor", this);
    if (!isRowMajor(this)) {
      throw new LaunchError(`write needs a row-major tensor, not strides ${tupleText(this.strides)}`);
    }
    const { bytes } = hostView("data", { data, shape: this.shape, dtype: this.dtype });
    const session = Session.of(this.device);
    await inTurn({ reads: [bytes] }, (contentsOf) =>
      session.submit(() => session.upload(this.buffer, this.offset, contentsOf(bytes)), () => {}),
    );
  }
}

/** @param {string} name @param {unknown} given */
function hostView(name, given) {
  const view = viewOf(name, given);
  if (!view.bytes) throw refusal(name, "is on a device already");
  return view;
}

/** @param {Layout} layout @param {api.BufferOptions} options @param {Uint8Array} [bytes] Laid out as `layout` says. */
function allocated(layout, { device, usage = 0 }, bytes) {
  const dense = layoutOf("the tensor", layout.dtype, layout.shape, undefined);
  const size = bufferSize(product(dense.shape) * itemSize(dense.dtype));
  return onDevice(device, { reads: bytes ? [bytes] : [] }, async (device, contentsOf) => {
    const session = Session.of(device);
    session.require("maxBufferSize", size, "the tensor", "bytes");
    /** @type {GPUBuffer} */
    let buffer;
    const create = () => {
      buffer = session.create("Lanewise tensor", size, TENSOR_USAGE | usage);
      if (bytes) session.upload(buffer, 0, packed(layout, contentsOf(bytes)));
    };
    return session.submit(create, () => new DeviceTensor(dense, device, buffer, 0, true));
  });
}

/** @param {api.TypedArray} data @param {api.Shape} shape @param {api.DType} [dtype] */
export function tensor(data, shape, dtype = dtypeOf(data)) {
  const result = { data, shape, dtype };
  hostView("tensor", result);
  return result;
}

/** @param {api.Tensor} source @param {api.BufferOptions} options */
export function toDevice(source, options = {}) {
  const copy = async () => {
    const view = hostView("source", source);
    return allocated(view, options, view.bytes);
  };
  return tracked(copy());
}

/** @param {api.DType} dtype @param {api.Shape} shape @param {api.BufferOptions} options */
export function zeros(dtype, shape, options = {}) {
  const create = async () => allocated(layoutOf("tensor", dtype, shape, undefined), options);
  return tracked(create());
}

/** @param {GPUBuffer} buffer @param {api.DType} dtype @param {api.Shape} shape @param {api.WrapOptions} options */
export function wrap(buffer, dtype, shape, { offset = 0, strides, ...options } = {}) {
  const device = readyDevice(options.device);
  if (!device) throw new LaunchError("wrap needs the buffer's device: call connect(device) first, or pass { device }");
  if (typeof buffer?.mapAsync !== "function") throw refusal("buffer", `must be a GPUBuffer, not ${describe(buffer)}`);
  if (!(buffer.usage & STORAGE)) throw refusal("buffer", "must have the usage STORAGE");
  const layout = layoutOf("buffer", dtype, shape, strides);
  const alignment = device.limits.minStorageBufferOffsetAlignment;
  if (!Number.isInteger(offset) || offset < 0 || offset % alignment) {
    throw refusal("offset", `is ${describe(offset)}, but the device binds buffers at multiples of ${alignment} bytes`);
  }
  const end = offset + padded(byteLength(layout));
  if (end > buffer.size) {
    throw refusal("buffer", `has ${buffer.size} bytes, but the tensor needs ${end}, in whole words`);
  }
  return new DeviceTensor(layout, device, buffer, offset, false);
}
