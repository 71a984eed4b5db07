// A kernel as `lanewise build` describes it, and a call of one.

import type { DeviceTensor, DType, FaultKind, LaunchOptions, Shape, Span } from "./api.js";

/** An integer is a bigint, so that it never wraps. */
export type Value = bigint | number | boolean;

export interface TensorParameter {
  type: "tensor";
  name: string;
  dtype: DType;
  /** Each is a fixed extent, a name that tensors must agree on, or null for any extent. */
  dimensions: (number | string | null)[];
  isWritten: boolean;
  contiguous: boolean;
}

export interface ScalarParameter {
  type: "scalar";
  name: string;
  dtype: DType;
}

export type Step = { dtype: DType } & (
  | { type: "constant"; text: string }
  | { type: "extent"; tensor: number; dimension: number }
  | { type: "scalar"; scalar: number }
  | { type: "operation"; op: string; operands: number[] }
);

export interface Formula {
  steps: Step[];
  results: number[];
  /** The name and the step of each value that a message quotes. */
  inputs: [string, number][];
  text: string;
  span: Span;
}

/** A dimension that is indexed by `global_id`, or by `block_id` if it counts blocks. */
export interface Candidate {
  tensor: number;
  dimension: number;
  countsBlocks: boolean;
}

/** Text, a number in a word of a log record, or a coordinate of a thread that waits at a meeting. */
export type Part =
  | string
  | { type: "value"; word: number; dtype: DType }
  | { type: "waiting"; word: number; stride: number; size: number };

/** A fault, or a printed line if it has no kind. */
export interface Report {
  kind: FaultKind | null;
  span: Span;
  length: number;
  wordings: Part[][];
}

/** The length of the log and the places in it and in its records, all in 64-bit words. */
export type LogLayout = Record<
  | "words" | "faultCount" | "printedWords" | "faultRecord" | "printRecords"
  | "header" | "site" | "thread" | "way" | "waiting",
  number
>;

export interface Argument {
  origin: "scalar" | "extent" | "stride" | "grid" | "token";
  dtype: DType;
  position: number;
  dimension: number;
}

export interface Kernel {
  name: string;
  parameters: (TensorParameter | ScalarParameter)[];
  requirements: Formula[];
  grid: Formula | null;
  /** For each axis. One that the kernel does not use has null. */
  candidates: (Candidate[] | null)[];
  /** Two tensors that may be the very same view, if the grid is one thread on every axis but these. */
  sameView: { tensors: number[]; axes: number[] }[];
  cooperative: boolean;
  block: number[] | null;
  team: number[];
  needsWholeBlocks: boolean;

  entryPoint: string;
  /** What the uniform buffer holds. */
  arguments: Argument[];
  /** The part of the grid that one workgroup covers. */
  tile: number[];
  threads: number;
  sharedBytes: number;
  mostAcross: number;
  hasLog: boolean;
  prints: boolean;
  log: LogLayout;
  reports: Report[];
  source: string[];
}

/** A tensor's place. It lies in `length` bytes from `start`, in the ArrayBuffer or GPUBuffer that is its `memory`. */
export type View = {
  name: string;
  dtype: DType;
  shape: Shape;
  strides: Shape;
  memory: object;
  start: number;
  length: number;
  isWritten: boolean;
} & ({ bytes: Uint8Array; resident?: undefined } | { bytes?: undefined; resident: DeviceTensor });

/** What a launch gives its formulas. */
export interface Bindings {
  views: View[];
  scalars: Value[];
}

/** A launch that has passed every check that needs no device. */
export interface Call extends Bindings {
  grid: number[];
  options: LaunchOptions;
}
