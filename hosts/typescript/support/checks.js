// Checks a call's arguments against its kernel's plan.

import { isFloat, rangeOf, rounded } from "./dtypes.js";
import { LaunchError, refusal } from "./errors.js";
import { evaluate } from "./formulas.js";
import { givenGrid, launchedGrid } from "./grid.js";
import { checkOverlap, checkSelfOverlap } from "./overlap.js";
import { describe, spanText, tupleText, valueText } from "./text.js";
import { isRowMajor, viewOf } from "./views.js";

/** @import { LaunchOptions } from "./api.js" */
/** @import { Call, Kernel, ScalarParameter, TensorParameter, Value, View } from "./plan.js" */

const OPTIONS = ["grid", "blocks", "device", "print"];

/** @param {Kernel} kernel @param {unknown[]} given @returns {Call} */
export function checkedCall(kernel, given) {
  const options = optionsOf(kernel, given);
  const asked = givenGrid(kernel, options);
  /** @type {Value[]} */
  const scalars = [];
  /** @type {View[]} */
  const views = [];
  kernel.parameters.forEach((each, place) => each.type === "scalar" && scalars.push(scalarOf(each, given[place])));
  kernel.parameters.forEach((each, place) => each.type === "tensor" && views.push(tensorOf(each, given[place])));
  const bindings = { views, scalars };
  checkDimensions(kernel, views);
  for (const requirement of kernel.requirements) {
    const { results, inputs } = evaluate(requirement, bindings);
    if (!results.every(Boolean)) {
      const { text, span } = requirement;
      throw new LaunchError(`the requirement \`${text}\` at ${spanText(span)} does not hold${inputs()}`);
    }
  }
  const grid = launchedGrid(kernel, asked, bindings);
  for (const view of views) if (view.isWritten) checkSelfOverlap(view);
  if (!grid.includes(0)) checkOverlap(kernel, views, grid);
  return { views, scalars, grid, options };
}

/** @param {Kernel} kernel @param {unknown[]} given @returns {LaunchOptions} */
function optionsOf({ parameters }, given) {
  const listed = () => `the parameters are (${parameters.map(({ name }) => name).join(", ")})`;
  if (given.length < parameters.length) {
    const missing = parameters.slice(given.length).map(({ name }) => `\`${name}\``);
    throw new LaunchError(`missing ${missing.join(", ")}; ${listed()}`);
  }
  /** @type {any} */
  const options = given[parameters.length] ?? {};
  // A promise or one of WebGPU's objects has a tag, and no keys that would give it away.
  const isPlain = Object.prototype.toString.call(options) === "[object Object]" && !options.shape;
  if (given.length > parameters.length + 1 || !isPlain) {
    throw new LaunchError(`too many arguments: ${given.length} were given, but ${listed()}, and then the options`);
  }
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new LaunchError(`there is no option \`${unknown}\`; the options are ${OPTIONS.join(", ")}`);
  if (options.print != null && typeof options.print !== "function") {
    throw new LaunchError(`print= takes a function, not ${describe(options.print)}`);
  }
  return { ...options };
}

/** @param {ScalarParameter} parameter @param {unknown} given @returns {Value} */
function scalarOf({ name, dtype }, given) {
  const isNumeric = typeof given === "number" || typeof given === "bigint" || typeof given === "boolean";
  const outside = (/** @type {Value} */ value) => `is ${valueText(value)}, which is outside the range of ${dtype}`;
  if (isFloat(dtype)) {
    if (!isNumeric) throw refusal(name, `must be a number (${dtype}), not ${describe(given)}`);
    const value = rounded(Number(given), dtype);
    if (Math.abs(value) === Infinity && value !== given) throw refusal(name, outside(given));
    return value;
  }
  if (!isNumeric || (typeof given === "number" && !Number.isInteger(given))) {
    const wanted = dtype === "bool" ? "true or false" : `an integer (${dtype})`;
    throw refusal(name, `must be ${wanted}, not ${describe(given)}`);
  }
  const value = BigInt(given);
  const [least, greatest] = rangeOf(dtype);
  if (value < least || value > greatest) throw refusal(name, `${outside(value)}, ${least} to ${greatest}`);
  if (typeof given === "number" && !Number.isSafeInteger(given)) {
    throw refusal(name, `is ${value}, which is too large for a number to hold exactly; pass a bigint`);
  }
  return value;
}

/** @param {TensorParameter} parameter @param {unknown} given */
function tensorOf({ name, dtype, dimensions, isWritten, contiguous }, given) {
  const view = viewOf(name, given, isWritten);
  const { shape, strides } = view;
  if (view.dtype !== dtype) throw refusal(name, `has dtype ${view.dtype}, but must have dtype ${dtype}`);
  if (shape.length !== dimensions.length) {
    const rank = `${shape.length} (shape ${tupleText(shape)})`;
    throw refusal(name, `has rank ${rank}, but must have rank ${dimensions.length}`);
  }
  const wrong = dimensions.findIndex((dimension, index) => typeof dimension === "number" && shape[index] !== dimension);
  if (wrong >= 0) {
    throw refusal(name, `has shape ${tupleText(shape)}, but its dimension ${wrong} must be ${dimensions[wrong]}`);
  }
  if (contiguous && !isRowMajor(view)) {
    const layout = `shape ${tupleText(shape)} and strides ${tupleText(strides)}`;
    throw refusal(name, `must be contiguous, as its type says, but has ${layout}`);
  }
  return view;
}

/** @param {Kernel} kernel @param {View[]} views */
function checkDimensions(kernel, views) {
  /** @type {Map<string, { view: View, extent: number }>} */
  const firstSeen = new Map();
  const shown = (/** @type {View} */ view) => `\`${view.name}\` (shape ${tupleText(view.shape)})`;
  kernel.parameters.filter((each) => each.type === "tensor").forEach(({ dimensions }, place) => {
    const view = views[place];
    dimensions.forEach((dimension, index) => {
      if (typeof dimension !== "string") return;
      const extent = view.shape[index];
      const first = firstSeen.get(dimension) ?? { view, extent };
      firstSeen.set(dimension, first);
      if (extent !== first.extent) {
        const expected = `${first.extent} in ${shown(first.view)}`;
        throw new LaunchError(`dimension ${dimension} is ${extent} in ${shown(view)}, but ${expected}`);
      }
    });
  });
}
