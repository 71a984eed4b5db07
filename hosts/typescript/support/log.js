// Reads the log in which a kernel leaves its fault and its printed lines.

import { load } from "./dtypes.js";
import { KernelFault } from "./errors.js";
import { float32Text } from "./text.js";

/** @import { FaultKind } from "./api.js" */
/** @import { Kernel, Part } from "./plan.js" */

export const WORD_BYTES = 8;

/** The fault, and the number of words that the kernel printed, counting those that did not fit.
 * @param {Kernel} kernel @param {Uint8Array} head The words before the printed records. */
export function summaryOf(kernel, head) {
  const { faultCount, faultRecord, printedWords } = kernel.log;
  const words = viewOf(head);
  const printed = integer(words, printedWords);
  if (!integer(words, faultCount)) return { fault: undefined, printed };
  const { report, text } = recordAt(kernel, words, faultRecord);
  return { fault: new KernelFault(/** @type {FaultKind} */ (report.kind), report.span, text), printed };
}

/** In the order of their threads. @param {Kernel} kernel @param {Uint8Array} bytes @param {number} printed */
export function linesOf(kernel, bytes, printed) {
  const words = viewOf(bytes);
  const records = [];
  let place = 0;
  while (place * WORD_BYTES < bytes.length && integer(words, place)) {
    const record = recordAt(kernel, words, place);
    records.push(record);
    place += record.report.length;
  }
  records.sort(({ thread: a }, { thread: b }) => a[0] - b[0] || a[1] - b[1] || a[2] - b[2]);
  const lines = records.map(({ text }) => text);
  if (place < printed) lines.push(`... further lines were lost: the device's log holds ${lines.length} of these`);
  return lines;
}

/** @param {Kernel} kernel @param {DataView} words @param {number} start */
function recordAt({ log, reports }, words, start) {
  const at = (/** @type {number} */ word) => integer(words, start + word);
  const textOf = (/** @type {Part} */ part) => {
    if (typeof part === "string") return part;
    if (part.type === "waiting") {
      return at(part.word) - (at(part.word) % part.size) + (Math.floor(at(log.waiting) / part.stride) % part.size);
    }
    const value = load(words, WORD_BYTES * (start + part.word), part.dtype);
    return typeof value === "number" ? float32Text(value) : value;
  };
  const report = reports[at(log.site)];
  const wording = report.wordings[report.wordings.length > 1 ? at(log.way) : 0];
  return { report, text: wording.map(textOf).join(""), thread: [0, 1, 2].map((axis) => at(log.thread + axis)) };
}

/** @param {Uint8Array} bytes */
function viewOf(bytes) {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** @param {DataView} words @param {number} word */
function integer(words, word) {
  return words.getInt32(WORD_BYTES * word, true);
}
