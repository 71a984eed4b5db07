// What a caller passes as a tensor, and where its elements lie.

import { dtypeOf, holds, isDType, itemSize } from "./dtypes.js";
import { refusal } from "./errors.js";
import { LIMIT, product } from "./grid.js";
import { describe, tupleText } from "./text.js";

/** @import { Shape } from "./api.js" */
/** @import { View } from "./plan.js" */
/** @typedef {Pick<View, "dtype" | "shape" | "strides">} Layout */

/** A resident tensor is known by its fields, so that one from another package serves too.
 * @param {string} name @param {any} given @param {boolean} isWritten @returns {View} */
export function viewOf(name, given, isWritten = false) {
  if (given?.device && given.buffer) {
    if (given.isDestroyed) throw refusal(name, "has been destroyed");
    const { dtype, shape, strides, buffer: memory, offset: start } = given;
    return { name, dtype, shape, strides, memory, start, length: byteLength(given), isWritten, resident: given };
  }
  const tensor = dtypeOf(given) ? { data: given, shape: [given.length] } : given;
  const data = tensor?.data;
  if (!dtypeOf(data)) throw refusal(name, notATensor(given));
  const layout = layoutOf(name, tensor.dtype ?? dtypeOf(data), tensor.shape, tensor.strides);
  const { dtype, shape, strides } = layout;
  if (!holds(data, dtype)) throw refusal(name, `must hold ${dtype}, which ${describe(data)} does not`);
  const length = byteLength(layout);
  if (tensor.strides ? data.byteLength < length : data.byteLength !== length) {
    const needs = `shape ${tupleText(shape)}${tensor.strides ? ` with strides ${tupleText(strides)}` : ""} needs`;
    throw refusal(name, `has ${data.length} elements of data, but ${needs} ${length / itemSize(dtype)}`);
  }
  const { buffer: memory, byteOffset: start } = data;
  const bytes = length ? new Uint8Array(memory, start, length) : new Uint8Array();
  return { name, dtype, shape, strides, memory, start, length, isWritten, bytes };
}

/** @param {any} given */
function notATensor(given) {
  if (typeof given?.then === "function") return "is a promise; await it first";
  if (typeof given?.mapAsync === "function") return "is a GPUBuffer; give it a dtype and a shape with `wrap`";
  if (given?.data !== undefined) return `must have a typed array as its data, not ${describe(given.data)}`;
  return `must be a typed array, { data, shape } or a tensor on the device, not ${describe(given)}`;
}

/** It holds copies, which the caller cannot change under a launch.
 * @param {string} name @param {unknown} dtype @param {unknown} shape @param {unknown} strides @returns {Layout} */
export function layoutOf(name, dtype, shape, strides) {
  if (!isDType(dtype)) throw refusal(name, `has the dtype ${describe(dtype)}, which does not exist`);
  if (!areIntegers(shape)) throw refusal(name, "must have an array of integers as its shape");
  if (shape.some((extent) => extent < 0 || extent >= LIMIT)) {
    const rule = Math.min(...shape) < 0 ? "no extent may be negative" : "each extent must be below 2^31";
    throw refusal(name, `has shape ${tupleText(shape)}, but ${rule}`);
  }
  const steps = strides ?? rowMajor(shape);
  if (strides != null && !(areIntegers(steps) && steps.length === shape.length && steps.every((each) => each >= 0))) {
    throw refusal(name, "must have one stride for each dimension: an integer that is not negative");
  }
  const layout = { dtype, shape: [...shape], strides: [.../** @type {Shape} */ (steps)] };
  const elements = byteLength(layout) / itemSize(dtype);
  if (elements > LIMIT) throw refusal(name, `spans ${elements} elements, but WGSL's 32-bit offsets reach 2^31`);
  return layout;
}

/** @param {unknown} value @returns {value is number[]} */
function areIntegers(value) {
  return Array.isArray(value) && value.findIndex((each) => !Number.isInteger(each)) < 0;
}

/** @param {Shape} shape */
function rowMajor(shape) {
  return shape.map((_, dimension) => product(shape.slice(dimension + 1)));
}

/** From the first element to the end of the last. @param {Layout} layout */
export function byteLength({ dtype, shape, strides }) {
  if (shape.includes(0)) return 0;
  return itemSize(dtype) * shape.reduce((reach, extent, dimension) => reach + (extent - 1) * strides[dimension], 1);
}

/** The stride of a dimension with one element means nothing. @param {Layout} layout @param {Shape} strides */
export function hasStrides(layout, strides) {
  return layout.shape.every((extent, dimension) => extent === 1 || layout.strides[dimension] === strides[dimension]);
}

/** @param {Layout} layout */
export function isRowMajor(layout) {
  return layout.shape.includes(0) || hasStrides(layout, rowMajor(layout.shape));
}

/** The elements in row-major order: these very bytes, if they are so already.
 * @param {Layout} layout @param {Uint8Array} bytes */
export function packed(layout, bytes) {
  if (isRowMajor(layout)) return bytes;
  const target = new Uint8Array(product(layout.shape) * itemSize(layout.dtype));
  copyElements(layout, bytes, target, rowMajor(layout.shape));
  return target;
}

/** Copies each element and nothing between them, to a target that has these strides.
 * @param {Layout} layout @param {Uint8Array} source @param {Uint8Array} target @param {Shape} steps */
export function copyElements({ dtype, shape, strides }, source, target, steps) {
  const size = itemSize(dtype);
  /** @param {number} dimension @param {number} from @param {number} to */
  const copy = (dimension, from, to) => {
    if (dimension === shape.length) {
      for (let byte = 0; byte < size; byte++) target[to + byte] = source[from + byte];
      return;
    }
    for (let index = 0; index < shape[dimension]; index++) {
      copy(dimension + 1, from + index * size * strides[dimension], to + index * size * steps[dimension]);
    }
  };
  copy(0, 0, 0);
}
