// Whether tensors share bytes.

import { itemSize } from "./dtypes.js";
import { LaunchError, refusal } from "./errors.js";
import { tupleText } from "./text.js";
import { hasStrides, isRowMajor } from "./views.js";

/** @import { Kernel, View } from "./plan.js" */
/** @typedef {Pick<View, "dtype" | "shape" | "strides" | "start">} Place */

/** The exact question is NP-complete. This many candidate solutions take some milliseconds. */
const MOST_WORK = 200_000;

/** Two elements that coincide first differ in some dimension, and can be moved so that one is at 0 there.
 * @param {View} view */
export function checkSelfOverlap(view) {
  if (isRowMajor(view)) return;
  const { name, dtype, shape, strides } = view;
  shape.forEach((extent, dimension) => {
    const first = { dtype, start: 0, shape: shape.slice(dimension + 1), strides: strides.slice(dimension + 1) };
    const start = strides[dimension] * itemSize(dtype);
    const rest = { dtype, start, shape: [extent - 1, ...first.shape], strides: strides.slice(dimension) };
    if (extent > 1 && shareBytes(first, rest, `\`${name}\` overlaps itself`)) {
      const layout = `shape ${tupleText(shape)}, strides ${tupleText(strides)}`;
      throw refusal(name, `is written by the kernel, but its elements overlap one another (${layout})`);
    }
  });
}

/** @param {Kernel} kernel @param {View[]} views @param {number[]} grid */
export function checkOverlap(kernel, views, grid) {
  for (const [first, written] of views.entries()) {
    for (const [second, other] of views.entries()) {
      if (!written.isWritten || (other.isWritten && second <= first) || !rangesMeet(written, other)) continue;
      const problem = `is written by the kernel and overlaps \`${other.name}\``;
      if (isSameView(written, other)) {
        if (!allowsSameView(kernel, first, second, grid)) {
          const rule = "each thread touches only its own element, and reads it before any write";
          throw refusal(written.name, `${problem}. The same view may be passed twice only where ${rule}`);
        }
      } else if (shareBytes(written, other, `\`${written.name}\` overlaps \`${other.name}\``)) {
        throw refusal(written.name, `${problem}; pass a copy of one of them`);
      }
      // Host tensors go to buffers of their own, and an input can be copied. No copy can stand in for these.
      if (other.isWritten && (written.resident || isSameView(written, other))) {
        const rule = "WebGPU cannot write one range of memory through two parameters; pass separate tensors";
        throw refusal(written.name, `and \`${other.name}\` are both written by the kernel, and ${rule}`);
      }
    }
  }
}

/** @param {View} a @param {View} b */
function rangesMeet(a, b) {
  return a.memory === b.memory && Math.max(a.start, b.start) < Math.min(a.start + a.length, b.start + b.length);
}

/** @param {View} a @param {View} b */
function isSameView(a, b) {
  return a.start === b.start && a.dtype === b.dtype && String(a.shape) === String(b.shape) && hasStrides(a, b.strides);
}

/** @param {Kernel} kernel @param {number} first @param {number} second @param {number[]} grid */
function allowsSameView(kernel, first, second, grid) {
  const pair = kernel.sameView.find(({ tensors }) => tensors.includes(first) && tensors.includes(second));
  return pair && grid.every((size, axis) => size === 1 || pair.axes.includes(axis));
}

/** Steps up from a's first element and down from b's last meet if they add up to the distance between those.
 * @param {Place} a @param {Place} b @param {string} question */
function shareBytes(a, b, question) {
  const distance = b.start + reachOf(termsOf(b)) - a.start;
  return canReach(termsOf(a, b), distance - (itemSize(a.dtype) - 1), distance + (itemSize(b.dtype) - 1), question);
}

/** Whether the terms can add up to something from `low` to `high`.
 * @param {Term[]} terms @param {number} low @param {number} high @param {string} question */
function canReach(terms, low, high, question) {
  const reaches = terms.map((_, place) => reachOf(terms.slice(place + 1)));
  const divisors = terms.map((_, first) => terms.map((_, last) => divisorOf(terms.slice(first, last + 1))));
  let work = 0;

  /** The same, for the terms from `first` on.
   * @param {number} first @param {number} low @param {number} high @returns {boolean} */
  function search(first, low, high) {
    if (first === terms.length) return low <= 0 && high >= 0;
    if (++work > MOST_WORK) {
      throw new LaunchError(`the strides are too intricate to tell whether ${question}; pass a contiguous copy`);
    }
    for (let last = terms.length - 1; last > first; last--) if (columnsDiffer(first, last, low, high)) return false;
    const { step, most } = terms[first];
    const fewest = Math.max(0, Math.ceil((low - reaches[first]) / step));
    for (let times = fewest; times <= Math.min(most, high / step); times++) {
      if (search(first + 1, low - times * step, high - times * step)) return true;
    }
    return false;
  }

  /** The terms from `first` to `last` add up to whole rows. If the rest span less than two, they have few sums to try,
   * however many rows there are. @param {number} first @param {number} last @param {number} low @param {number} high */
  function columnsDiffer(first, last, low, high) {
    const row = divisors[first][last];
    if (reaches[last] >= 2 * row) return false;
    for (let rows = Math.floor(high / row) * row; rows >= low - reaches[last]; rows -= row) {
      if (search(last + 1, low - rows, high - rows)) return false;
    }
    return true;
  }

  return search(0, low, high);
}

/** A step in bytes that may be taken up to `most` times. @typedef {{ step: number, most: number }} Term */

/** The longest step comes first, and equal steps are one term. @param {Place[]} places */
function termsOf(...places) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const { dtype, shape, strides } of places) {
    shape.forEach((extent, dimension) => {
      const step = strides[dimension] * itemSize(dtype);
      if (step && extent > 1) counts.set(step, extent - 1 + (counts.get(step) ?? 0));
    });
  }
  return Array.from(counts, ([step, most]) => ({ step, most })).sort((a, b) => b.step - a.step);
}

/** @param {Term[]} terms */
function divisorOf(terms) {
  return terms.reduce((common, { step }) => gcd(common, step), 0);
}

/** @param {Term[]} terms */
function reachOf(terms) {
  return terms.reduce((reach, { step, most }) => reach + step * most, 0);
}

/** @param {number} a @param {number} b @returns {number} */
function gcd(a, b) {
  return b ? gcd(b, a % b) : a;
}
