// To tsc, every dtype but `bool` is a number. Widths are the compiler's to check.

/// <reference lib="es2015.iterable" />
/// <reference path="./foreign.d.ts" />

/** A dtype as a value: calling it casts. */
export type DType<T> = (value: number | boolean) => T;

export type bool = boolean;
export declare const bool: DType<boolean>;
export type int8 = number;
export declare const int8: DType<int8>;
export type int16 = number;
export declare const int16: DType<int16>;
export type int32 = number;
export declare const int32: DType<int32>;
export type int64 = number;
export declare const int64: DType<int64>;
export type uint8 = number;
export declare const uint8: DType<uint8>;
export type uint16 = number;
export declare const uint16: DType<uint16>;
export type uint32 = number;
export declare const uint32: DType<uint32>;
export type uint64 = number;
export declare const uint64: DType<uint64>;
export type float16 = number;
export declare const float16: DType<float16>;
export type bfloat16 = number;
export declare const bfloat16: DType<bfloat16>;
export type float32 = number;
export declare const float32: DType<float32>;
export type float64 = number;
export declare const float64: DType<float64>;

/** A parameter that is not passed: the n-th one receives `gpu.globalId(n)`. */
export type Index = number;

/** A tensor of rank 1 to 6, as in `Tensor<float32, [M, N]>`. */
export type Tensor<T extends number | boolean, Dims extends readonly number[]> = T extends boolean
  ? Ranked<boolean, Dims["length"]>
  : Ranked<number, Dims["length"]>;

// Chosen by length, because taking a tuple apart with `infer` fails on generic dimensions.
type Ranked<E, Rank> = Rank extends 1 | 2 | 3 | 4 | 5 | 6
  ? [never, Rank1<E>, Rank2<E>, Rank3<E>, Rank4<E>, Rank5<E>, Rank6<E>][Rank]
  : never;

/** `Item` is what one index gives: an element, or a view of one rank less. */
interface Indexed<E, Item, Indices extends number[]> {
  readonly shape: Readonly<Indices>;
  /** The first extent. */
  readonly length: number;
  [index: number]: Item;
  [Symbol.iterator](): Iterator<Item>;
  /** An element. Unlike `t[i][j]`, it is never `undefined` to `noUncheckedIndexedAccess`. */
  at(...index: Indices): E;
  set(...indexAndValue: [...Indices, E]): void;
}

export interface Rank1<E> extends Indexed<E, E, [number]> {}
export interface Rank2<E> extends Indexed<E, Rank1<E>, [number, number]> {}
export interface Rank3<E> extends Indexed<E, Rank2<E>, [number, number, number]> {}
export interface Rank4<E> extends Indexed<E, Rank3<E>, [number, number, number, number]> {}
export interface Rank5<E> extends Indexed<E, Rank4<E>, [number, number, number, number, number]> {}
export interface Rank6<E> extends Indexed<E, Rank5<E>, [number, number, number, number, number, number]> {}

interface AnyRank<E> {
  readonly shape: readonly number[];
  at(...index: never): E;
}

/** Only the compiler can run a kernel, so host code cannot call one. */
export interface Kernel {
  readonly lanewise: "kernel";
}

export interface KernelOptions {
  /** The threads of a block along one to three axes. At most 1,024 in all. */
  readonly block?: number | readonly number[];
}

/** Marks a function as what one thread does. */
export declare function kernel(body: (...parameters: never[]) => void, options?: KernelOptions): Kernel;

/** Marks a helper that kernels and other device functions can call. */
export declare function device<F extends (...parameters: never[]) => unknown>(body: F): F;

type Atomic = (tensor: AnyRank<number>, index: number | readonly number[], value: number) => number;

/** Of every thread's value, or of all the elements of an array. */
type Reduction = (value: number | boolean | AnyRank<number | boolean>) => number;

interface Extreme {
  (value: number | AnyRank<number>): number;
  (value: boolean | AnyRank<boolean>): boolean;
}

/** Gives this thread's own value if the warp has no such lane. */
interface Shuffle {
  (value: number, lane: number): number;
  (value: boolean, lane: number): boolean;
}

export declare const gpu: {
  /** This thread's position along axis 0, 1 or 2 of the grid. */
  globalId(axis: number): int32;
  /** The number of threads along an axis. */
  gridSize(axis: number): int32;
  /** States the default grid, from extents and scalar parameters. */
  launch(x: number, y?: number, z?: number): void;
  /** States a condition on extents and scalar parameters, which each launch checks. */
  require(condition: boolean): void;
  /** The same as `tensor.shape[dimension]`. */
  dim(tensor: AnyRank<unknown>, dimension: number): int32;
  /** A constant that is set when compiling. */
  meta(name: string, fallback?: number): int32;
  /** Faults unless the condition holds. */
  assert(condition: boolean | number, message?: string): void;

  /** An array that is private to this thread, with no element set. Its shape is constant. */
  local<E>(dtype: DType<E>, shape: number): Rank1<E>;
  local<E, const Shape extends readonly number[]>(dtype: DType<E>, shape: Shape): Ranked<E, Shape["length"]>;

  // Atomics are relaxed, and return the old value.
  atomicAdd: Atomic;
  atomicMin: Atomic;
  atomicMax: Atomic;
  atomicAnd: Atomic;
  atomicOr: Atomic;
  atomicXor: Atomic;
  atomicExchange: Atomic;
  atomicCas(tensor: AnyRank<number>, index: number | readonly number[], expected: number, value: number): number;

  // Every thread of a block must reach each barrier, reduction and scan.
  /** This thread's position along an axis of its block. */
  localId(axis: number): int32;
  /** This block's position along an axis of the grid. */
  blockId(axis: number): int32;
  /** The number of threads along an axis of a block. It is a constant. */
  blockSize(axis: number): int32;
  /** The number of blocks along an axis of the grid. */
  blockCount(axis: number): int32;
  /** An array that the threads of a block share, with no element set. Its shape is constant. */
  shared<E>(dtype: DType<E>, shape: number): Rank1<E>;
  shared<E, const Shape extends readonly number[]>(dtype: DType<E>, shape: Shape): Ranked<E, Shape["length"]>;
  /** Waits for the whole block. What its threads wrote before, each can read after. */
  barrier(): void;
  blockReduceSum: Reduction;
  blockReduceProd: Reduction;
  blockReduceMin: Extreme;
  blockReduceMax: Extreme;
  /** The sum of this thread's value and those of the threads before it in the block. */
  blockScanSum(value: number | boolean): number;

  // Every thread of a warp must reach each shuffle, vote and reduction.
  /** This thread's position in its warp, from 0 to 31. */
  laneId(): int32;
  shuffle: Shuffle;
  /** A shuffle from `laneId() ^ n`. */
  shuffleXor: Shuffle;
  /** A shuffle from `laneId() - n`. */
  shuffleUp: Shuffle;
  /** A shuffle from `laneId() + n`. */
  shuffleDown: Shuffle;
  /** Bit n tells whether the condition holds at lane n. */
  ballot(condition: boolean | number): uint32;
  warpAny(condition: boolean | number): boolean;
  warpAll(condition: boolean | number): boolean;
  warpReduceSum: Reduction;
  warpReduceMin: Extreme;
  warpReduceMax: Extreme;

  sin(x: number): number;
  cos(x: number): number;
  tan(x: number): number;
  asin(x: number): number;
  acos(x: number): number;
  atan(x: number): number;
  sinh(x: number): number;
  cosh(x: number): number;
  tanh(x: number): number;
  exp(x: number): number;
  exp2(x: number): number;
  expm1(x: number): number;
  log(x: number): number;
  log2(x: number): number;
  log10(x: number): number;
  log1p(x: number): number;
  sqrt(x: number): number;
  rsqrt(x: number): number;
  erf(x: number): number;
  floor(x: number): number;
  ceil(x: number): number;
  round(x: number): number;
  trunc(x: number): number;
  fract(x: number): number;
  abs(x: number): number;
  sign(x: number): number;
  popcount(x: number): number;
  clz(x: number): number;
  atan2(y: number, x: number): number;
  pow(x: number, y: number): number;
  fmod(x: number, y: number): number;
  fma(a: number, b: number, c: number): number;
  clamp(x: number, low: number, high: number): number;
  mix(a: number, b: number, t: number): number;
  step(edge: number, x: number): number;
  smoothstep(low: number, high: number, x: number): number;
  min(a: number, b: number, ...more: number[]): number;
  max(a: number, b: number, ...more: number[]): number;
  isnan(x: number): boolean;
  isinf(x: number): boolean;
  bitcast(value: number, dtype: DType<number>): number;
};

// Without this, a declaration file would export its helper types too.
export {};
