// Values written as Lanewise's other runtimes write them.

/** @import { Span } from "./api.js" */
/** @import { Value } from "./plan.js" */

/** @param {Span} span */
export function spanText(span) {
  return `${span.file}:${span.line}:${span.column}`;
}

/** @param {readonly unknown[]} numbers */
export function tupleText(numbers) {
  return `(${numbers.join(", ")}${numbers.length === 1 ? "," : ""})`;
}

/** A number is a float here. @param {Value} value */
export function valueText(value) {
  if (typeof value === "number") return floatText(value);
  const bits = typeof value === "bigint" ? bitLength(value) : 0;
  return bits > 256 ? `an integer of ${bits} bits` : String(value);
}

/** @param {bigint} value */
export function bitLength(value) {
  return value === 0n ? 0 : (value < 0n ? -value : value).toString(2).length;
}

/** @param {number} value */
function floatText(value) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  if (value === 0) return Object.is(value, 0) ? "0.0" : "-0.0";
  if (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e16) return value.toExponential().replace(/(?<=e.)\d$/, "0$&");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

/** With the fewest digits that name this float32. @param {number} value */
export function float32Text(value) {
  for (let digits = 1; Number.isFinite(value) && value !== 0; digits++) {
    const short = toDigits(value, digits);
    if (Math.fround(short) === value) return floatText(short);
  }
  return floatText(value);
}

/** A tie goes to even, where `toPrecision` would round it up. @param {number} value @param {number} digits */
function toDigits(value, digits) {
  const longer = value.toExponential(digits);
  const roundsDown = Number(longer) === value && /[02468]\.?5e/.test(longer);
  return Number(roundsDown ? longer.replace("5e", "e") : value.toPrecision(digits));
}

/** What a caller passed, for a message. @param {unknown} value */
export function describe(value) {
  if (typeof value === "function") return "a function";
  if (typeof value === "object" && value !== null) return value.constructor?.name ?? "Object";
  return typeof value === "string" ? JSON.stringify(value) : String(value);
}
