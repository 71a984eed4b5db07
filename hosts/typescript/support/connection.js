// Which device a call runs on.

import { LaunchError } from "./errors.js";
import { inTurn } from "./order.js";
import { limitsOf } from "./session.js";
import { describe } from "./text.js";

/** @import { ContentsOf } from "./order.js" */

/** @type {GPUDevice | Promise<GPUDevice> | undefined} */
let chosen;

/** In Node, a device dies with the object that it came from. @type {WeakMap<GPUDevice, GPU>} */
const origins = new WeakMap();

/** @type {typeof import("./api.js").connect} */
export const connect = async (source) => {
  if (isDevice(source)) return (chosen = source);
  const before = readyDevice(undefined);
  const request = requestDevice(source ?? globalThis.navigator?.gpu);
  chosen = request;
  try {
    const device = await request;
    if (chosen === request) chosen = device;
    return device;
  } catch (error) {
    if (chosen === request) chosen = before;
    throw error;
  }
};

/** @param {GPU | undefined} gpu */
async function requestDevice(gpu) {
  if (!gpu) {
    throw new LaunchError(
      "there is no WebGPU here. A page needs a browser that has it, and HTTPS or localhost; " +
        "in Node, install the package `webgpu` and call connect(create([]))",
    );
  }
  if (!gpu.requestAdapter) throw new LaunchError(`connect takes a GPUDevice or a GPU, not ${describe(gpu)}`);
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new LaunchError("WebGPU has no adapter here: it found no GPU that it can use");
  const device = await adapter.requestDevice({ requiredLimits: limitsOf(adapter.limits) });
  origins.set(device, gpu);
  return device;
}

/** @param {any} value @returns {value is GPUDevice} */
function isDevice(value) {
  return typeof value?.createBuffer === "function";
}

/** The device that was asked for, or else the one that has been chosen. @param {GPUDevice | undefined} asked */
export function readyDevice(asked) {
  if (asked != null && !isDevice(asked)) throw new LaunchError(`device= takes a GPUDevice, not ${describe(asked)}`);
  return asked ?? (isDevice(chosen) ? chosen : undefined);
}

/**
 * Like `inTurn`, for work that needs a device. It connects to one if it must.
 * @template T
 * @param {GPUDevice | undefined} asked @param {{ reads?: Uint8Array[], writes?: Uint8Array[] }} needs
 * @param {(device: GPUDevice, contentsOf: ContentsOf) => Promise<T>} start
 * @returns {Promise<T>}
 */
export function onDevice(asked, { reads, writes }, start) {
  let device = readyDevice(asked);
  const after = device ? undefined : Promise.resolve(chosen ?? connect()).then((connected) => (device = connected));
  // With no device by its turn, the work fails as connecting did.
  const failure = /** @type {Promise<never>} */ (after);
  return inTurn({ reads, writes, after }, (contentsOf) => (device ? start(device, contentsOf) : failure));
}
