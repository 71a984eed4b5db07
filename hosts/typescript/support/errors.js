// The errors that users catch.

import { spanText } from "./text.js";

/** @import { FaultKind, Span } from "./api.js" */

export class LaunchError extends Error {
  name = "LaunchError";
}

export class DeviceError extends Error {
  name = "DeviceError";
}

export class KernelFault extends Error {
  name = "KernelFault";

  /** @param {FaultKind} kind @param {Span} span @param {string} message */
  constructor(kind, span, message) {
    super(`${spanText(span)}: ${kind}: ${message}`);
    this.kind = kind;
    this.span = { ...span };
  }
}

/** @param {string} name @param {string} problem */
export function refusal(name, problem) {
  return new LaunchError(`\`${name}\` ${problem}`);
}
