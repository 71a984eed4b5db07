// Turns a kernel's description into a function that launches it.

import { bufferSize, padded } from "./buffers.js";
import { checkedCall } from "./checks.js";
import { onDevice, readyDevice } from "./connection.js";
import { itemSize, store } from "./dtypes.js";
import { DeviceError, LaunchError, refusal } from "./errors.js";
import { product, workgroups } from "./grid.js";
import { linesOf, summaryOf, WORD_BYTES } from "./log.js";
import { tracked } from "./order.js";
import { SLOT_BYTES } from "./program.js";
import { Session } from "./session.js";
import { copyElements } from "./views.js";

/** @import { Range } from "./buffers.js" */
/** @import { ContentsOf } from "./order.js" */
/** @import { Call, Kernel, View } from "./plan.js" */
/** @import { Work } from "./session.js" */

/** Stands for the log of printed lines, which takes two trips to read, and so serves one launch at a time. */
const PRINTING = new Uint8Array(1);

/** @param {Kernel} kernel @returns {(...given: unknown[]) => Promise<void>} */
export function launcher(kernel) {
  return Object.defineProperty((...given) => tracked(launch(kernel, given)), "name", { value: kernel.name });
}

/** @param {Kernel} kernel @param {unknown[]} given */
async function launch(kernel, given) {
  try {
    const call = checkedCall(kernel, given);
    const asked = commonDevice(call);
    if (call.grid.includes(0)) return;
    const reads = [];
    const writes = kernel.prints ? [PRINTING] : /** @type {Uint8Array[]} */ ([]);
    for (const { bytes, isWritten } of call.views) {
      if (bytes) reads.push(bytes);
      if (bytes && isWritten) writes.push(bytes);
    }
    await onDevice(asked, { reads, writes }, (device, contentsOf) => run(kernel, call, Session.of(device), contentsOf));
  } catch (error) {
    if (error instanceof LaunchError) throw new LaunchError(`${kernel.name}: ${error.message}`);
    if (error instanceof DeviceError) throw new DeviceError(`${kernel.name}: ${error.message}`, { cause: error.cause });
    throw error;
  }
}

/** @param {Call} call */
function commonDevice({ views, options }) {
  const anchor = views.find(({ resident }) => resident);
  const device = options.device == null ? anchor?.resident?.device : readyDevice(options.device);
  const stray = views.find(({ resident }) => resident && resident.device !== device);
  if (!stray) return device;
  throw refusal(stray.name, `is on another device than ${options.device ? "device=" : `\`${anchor?.name}\``}`);
}

/** @param {Kernel} kernel @param {Call} call @param {Session} session @param {ContentsOf} contentsOf */
async function run(kernel, call, session, contentsOf) {
  const { views } = call;
  const groups = workgroups(kernel, call.grid);
  for (const { name, length } of views) {
    session.require("maxStorageBufferBindingSize", padded(length), `\`${name}\``, "bytes");
    session.require("maxBufferSize", padded(length), `\`${name}\``, "bytes");
  }
  const outputs = views.filter(({ bytes, length, isWritten }) => bytes && length && isWritten);
  // A kernel that does not print touches only the head of the log.
  const headBytes = WORD_BYTES * kernel.log.printRecords;
  const logBytes = kernel.prints ? WORD_BYTES * kernel.log.words : headBytes;
  /** @type {GPUBuffer} */
  let log;
  /** @param {Work} work @param {number} offset @param {number} size */
  const drain = ({ encoder, read }, offset, size) => {
    read({ buffer: log, offset, size });
    encoder.clearBuffer(log, offset, size);
  };

  const { fault, printed, vanished } = await session.submit(
    (work) => {
      const program = session.program(kernel);
      const ranges = views.map((view) => placed(view, views, session, work, contentsOf));
      log = session.log(logBytes);
      if (kernel.hasLog) ranges.push({ buffer: log, offset: 0, size: logBytes });
      program.dispatch(work.encoder, ranges, uniformsOf(kernel, call), groups);
      drain(work, 0, headBytes);
      for (const view of outputs) work.read(ranges[views.indexOf(view)]);
    },
    ([head, ...results]) => {
      const vanished = outputs.find(({ bytes }) => !bytes?.length);
      if (!vanished) outputs.forEach((view, place) => copyBack(view, results[place]));
      return { ...summaryOf(kernel, head), vanished };
    },
  );

  if (printed) {
    const size = Math.min(WORD_BYTES * printed, logBytes - headBytes);
    const lines = await session.submit(
      (work) => drain(work, headBytes, size),
      ([records]) => linesOf(kernel, records, printed),
    );
    const print = call.options.print ?? console.log;
    for (const line of lines) print(line);
  }
  if (fault) throw fault;
  if (vanished) throw refusal(vanished.name, "was transferred or shrunk before its results came; await the call first");
}

/** Where the kernel finds a tensor: in its own buffer, or else in a copy.
 * @param {View} view @param {View[]} views @param {Session} session @param {Work} work @param {ContentsOf} contentsOf
 * @returns {Range} */
function placed({ resident, bytes, memory, start, length, isWritten }, views, session, work, contentsOf) {
  const own = resident && length ? { buffer: resident.buffer, offset: start, size: padded(length) } : undefined;
  // WebGPU binds no buffer as both read-only and writable, even in parts that do not meet.
  if (own && (isWritten || !views.some((other) => other.isWritten && other.memory === memory))) return own;
  const size = bufferSize(length);
  const buffer = work.borrow(size);
  if (own) work.encoder.copyBufferToBuffer(own.buffer, own.offset, buffer, 0, own.size);
  if (bytes) session.upload(buffer, 0, contentsOf(bytes));
  return { buffer, offset: 0, size };
}

/** @param {Kernel} kernel @param {Call} call */
function uniformsOf(kernel, { views, scalars, grid }) {
  const slots = new DataView(new ArrayBuffer(SLOT_BYTES * kernel.arguments.length));
  kernel.arguments.forEach(({ origin, dtype, position, dimension }, slot) => {
    const at = SLOT_BYTES * slot;
    if (origin === "scalar") store(slots, at, scalars[position], dtype);
    else if (origin === "token") slots.setInt32(at, 1, true);
    else if (origin === "grid") slots.setInt32(at, grid[position], true);
    else slots.setInt32(at, views[position][origin === "extent" ? "shape" : "strides"][dimension], true);
  });
  return new Int32Array(slots.buffer);
}

/** What lies between a strided tensor's elements may be another's. @param {View} view @param {Uint8Array} result */
function copyBack(view, result) {
  const bytes = /** @type {Uint8Array} */ (view.bytes);
  if (view.length === product(view.shape) * itemSize(view.dtype)) bytes.set(result.subarray(0, view.length));
  else copyElements(view, result, bytes, view.strides);
}
