// Evaluates `gpu.launch` and `gpu.require`. Integers do not wrap; floats round as in a kernel.

import { hasSignBit, isFloat, itemSize, load, rangeOf, rounded, roundToEven, store } from "./dtypes.js";
import { LaunchError } from "./errors.js";
import { bitLength, spanText, valueText } from "./text.js";

/** @import { DType } from "./api.js" */
/** @import { Bindings, Formula, Step, Value } from "./plan.js" */
/** @typedef {Record<string, (...operands: any[]) => Value>} Operations */

/** A step that fails has the reason as its value. A formula has no branches, so the failure counts only if no `and`,
 * `or` or conditional discards it.
 * @typedef {Value | string} Outcome */

class ZeroDivision extends Error {}

const TOO_LARGE = 1n << 1024n;

/** The results, and what to say of the values that they were computed from.
 * @param {Formula} formula @param {Bindings} bindings */
export function evaluate(formula, bindings) {
  /** @type {Outcome[]} */
  const values = [];
  for (const step of formula.steps) values.push(valueOf(step, formula.steps, values, bindings));
  const inputs = () => {
    const parts = formula.inputs.map(([name, step]) => {
      const value = /** @type {Value} */ (values[step]);
      return `${name} is ${valueText(typeof value === "boolean" ? BigInt(value) : value)}`;
    });
    return parts.length ? ` (${parts.join(", ")})` : "";
  };
  const results = formula.results.map((step) => {
    const result = values[step];
    if (typeof result !== "string") return result;
    throw new LaunchError(`\`${formula.text}\` at ${spanText(formula.span)} ${result}${inputs()}`);
  });
  return { results, inputs };
}

/** @param {Step} step @param {Step[]} steps @param {Outcome[]} values @param {Bindings} bindings */
function valueOf(step, steps, values, bindings) {
  switch (step.type) {
    case "constant":
      if (isFloat(step.dtype)) return Number(step.text.replace("inf", "Infinity"));
      return converted(BigInt(step.text), step.dtype);
    case "extent":
      return BigInt(bindings.views[step.tensor].shape[step.dimension]);
    case "scalar":
      return converted(bindings.scalars[step.scalar], step.dtype);
  }
  const { op } = step;
  const operands = step.operands.map((place) => values[place]);
  const [first] = operands;
  if (op === "select" && typeof first !== "string") return operands[first ? 1 : 2];
  if ((op === "and" && first === false) || (op === "or" && first === true)) return first;
  const failed = operands.find((operand) => typeof operand === "string");
  if (failed) return failed;
  try {
    const known = /** @type {Value[]} */ (operands);
    return converted(apply(op, known, steps[step.operands[0]].dtype, step.dtype), step.dtype);
  } catch (error) {
    if (error instanceof RangeError) return `gives \`${op}\` an operand that is out of its range`;
    if (error instanceof ZeroDivision) return "needs a division by zero";
    throw error;
  }
}

/** @param {string} op @param {Value[]} operands @param {DType} dtype @param {DType} result */
function apply(op, operands, dtype, result) {
  if (op === "bitcast") {
    const slot = new DataView(new ArrayBuffer(8));
    store(slot, 0, operands[0], dtype);
    return load(slot, 0, result);
  }
  const ofKind = isFloat(dtype) ? ON_FLOATS : dtype === "bool" ? ON_BOOLEANS : ON_INTEGERS;
  return (ofKind[op] ?? ON_ANY[op])(...operands, dtype);
}

/** @param {Value} value @param {DType} dtype @returns {Value} */
function converted(value, dtype) {
  if (dtype === "bool") return Number(value) !== 0;
  if (isFloat(dtype)) return rounded(Number(value), dtype);
  if (typeof value === "number" && !Number.isFinite(value)) {
    return Number.isNaN(value) ? 0n : rangeOf(dtype)[value > 0 ? 1 : 0];
  }
  const integer = BigInt(typeof value === "number" ? Math.trunc(value) : value);
  if (integer >= TOO_LARGE || integer <= -TOO_LARGE) throw new RangeError();
  return integer;
}

/** @template {number | bigint} T @param {T} value */
function divisor(value) {
  if (value === 0 || value === 0n) throw new ZeroDivision();
  return value;
}

/** Refuses the operands that give a NaN or an infinity of their own accord.
 * @param {(...operands: number[]) => number} compute @returns {(...operands: any[]) => number} */
function strict(compute) {
  return (...given) => {
    const operands = given.slice(0, -1);
    const result = compute(...operands);
    const isNew = Number.isNaN(result) ? !operands.some(Number.isNaN) : operands.every(Number.isFinite);
    if (!Number.isFinite(result) && isNew) throw new RangeError();
    return result;
  };
}

/** @param {number} size @param {number} sign */
function copysign(size, sign) {
  return hasSignBit(sign) ? -Math.abs(size) : Math.abs(size);
}

/** Whether a truncating division stopped above the floor. @param {any} a @param {any} b */
function roundsDown(a, b) {
  const remainder = a % divisor(b);
  return Boolean(remainder) && remainder < 0 !== b < 0;
}

/** @param {DType} dtype */
function bitsOf(dtype) {
  return 8 * itemSize(dtype);
}

// Each operation is given its operands, and then their dtype.

/** @type {Operations} */
const ON_ANY = {
  cast: (a) => a,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  neg: (a) => -a,
  min: (a, b) => (b < a || b !== b ? b : a),
  max: (a, b) => (b > a || b !== b ? b : a),
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  gt: (a, b) => a > b,
  ge: (a, b) => a >= b,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

/** @type {Operations} */
const ON_BOOLEANS = { not: (a) => !a };

/** @type {Operations} */
const ON_INTEGERS = {
  abs: (a) => (a < 0n ? -a : a),
  not: (/** @type {bigint} */ a, dtype) => (dtype.startsWith("int") ? ~a : BigInt.asUintN(bitsOf(dtype), ~a)),
  trunc_div: (a, b) => a / divisor(b),
  trunc_mod: (a, b) => a % divisor(b),
  floor_div: (/** @type {bigint} */ a, /** @type {bigint} */ b) => (roundsDown(a, b) ? a / b - 1n : a / b),
  floor_mod: (a, b) => (roundsDown(a, b) ? (a % b) + b : a % b),
  shl: (/** @type {bigint} */ a, /** @type {bigint} */ b, dtype) => a << (b & BigInt(bitsOf(dtype) - 1)),
  shr: (/** @type {bigint} */ a, /** @type {bigint} */ b, dtype) => a >> (b & BigInt(bitsOf(dtype) - 1)),
  popcount: (a, dtype) => BigInt.asUintN(bitsOf(dtype), a).toString(2).replaceAll("0", "").length,
  clz: (a, dtype) => bitsOf(dtype) - bitLength(BigInt.asUintN(bitsOf(dtype), a)),
};

const MATH = /** @type {const} */ ([
  "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
  "exp", "expm1", "log", "log2", "log10", "log1p", "sqrt",
]);

/** @type {Operations} */
const ON_FLOATS = {
  ...Object.fromEntries(MATH.map((name) => [name, strict(Math[name])])),
  abs: Math.abs,
  floor: Math.floor,
  ceil: Math.ceil,
  trunc: Math.trunc,
  round: roundToEven,
  copysign,
  div: (a, b) => a / divisor(b),
  fma: (a, b, c) => a * b + c,
  exp2: strict((a) => 2 ** a),
  pow: strict((a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b)),
  rsqrt: strict((a) => 1 / divisor(Math.sqrt(a))),
  trunc_mod: strict((a, b) => a % b),
  floor_mod: (a, b) => (roundsDown(a, b) ? (a % b) + b : copysign(a % b, b)),
  // Taking the remainder off first keeps the quotient from rounding up past a whole number.
  floor_div: (a, b) => copysign(Math.round((a - (a % b)) / b - Number(roundsDown(a, b))), a / b),
};
