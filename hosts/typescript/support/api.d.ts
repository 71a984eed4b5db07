// What a package offers beside its kernels.

// These merge with WebGPU's own declarations, and stand in for them in a project that has none.
declare global {
  interface GPU {}
  interface GPUBuffer {}
  interface GPUDevice {}
}

type NativeFloat16 = typeof globalThis extends { Float16Array: { prototype: infer Instance } } ? Instance : never;

/** The typed array that is each dtype without being told so. */
export interface PlainArrays {
  bool: never;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array | Uint8ClampedArray;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  float16: NativeFloat16;
  bfloat16: never;
  float32: Float32Array;
  float64: Float64Array;
}

/** The typed array that holds each dtype. A `Uint16Array` holds the bits of 16-bit floats. */
export interface Arrays extends Omit<PlainArrays, "bool" | "uint8" | "float16" | "bfloat16"> {
  bool: Uint8Array;
  uint8: Uint8Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
}

export type DType = keyof PlainArrays;
export type Shape = readonly number[];
export type TypedArray = PlainArrays[DType];
export type DTypeOf<A> = { [D in DType]: A extends PlainArrays[D] ? D : never }[DType];

interface Layout<S extends Shape> {
  readonly shape: S;
  /** In elements, and none negative. The default is row-major. */
  readonly strides?: Shape | undefined;
}

/** A tensor in the program's own memory. A launch copies it to the device, and back if the kernel writes it. */
export type HostTensor<D extends DType = DType, S extends Shape = Shape> = Layout<S> &
  ({ readonly data: PlainArrays[D]; readonly dtype?: D } | { readonly data: Arrays[D]; readonly dtype: D });

/** A tensor that stays on a device between launches. */
export interface DeviceTensor<D extends DType = DType, S extends Shape = Shape> {
  readonly dtype: D;
  readonly shape: S;
  readonly strides: Shape;
  readonly device: GPUDevice;
  readonly buffer: GPUBuffer;
  /** In bytes. */
  readonly offset: number;
  readonly isDestroyed: boolean;
  /** A row-major copy of the elements, as earlier launches leave them. */
  read(): Promise<Arrays[D]>;
  /** Replaces every element of a row-major tensor, for later launches, and zeroes the rest of its last 32-bit word. */
  write(data: Arrays[D] | PlainArrays[D]): Promise<void>;
  /** Frees the memory once earlier launches are done with it. A wrapped buffer is left to its owner. */
  destroy(): void;
}

/** What a kernel takes. A typed array alone has rank 1. */
export type Tensor<D extends DType = DType, S extends Shape = Shape> =
  | HostTensor<D, S>
  | DeviceTensor<D, S>
  | (1 extends S["length"] ? PlainArrays[D] : never);

export type Grid = number | readonly [number] | readonly [number, number] | readonly [number, number, number];

export interface DeviceOptions {
  /** In place of the device that `connect` chose. */
  readonly device?: GPUDevice | undefined;
}

export interface LaunchOptions extends DeviceOptions {
  /** The threads on each axis, in place of the default grid. */
  readonly grid?: Grid | undefined;
  /** The blocks on each axis, for a kernel that has them. */
  readonly blocks?: Grid | undefined;
  /** Takes each line that the kernel prints. The default is `console.log`. */
  readonly print?: ((line: string) => void) | undefined;
}

export interface BufferOptions extends DeviceOptions {
  /** Further uses of the buffer, such as `GPUBufferUsage.VERTEX`. */
  readonly usage?: number | undefined;
}

export interface WrapOptions extends DeviceOptions {
  /** In bytes: a multiple of the device's `minStorageBufferOffsetAlignment`. */
  readonly offset?: number | undefined;
  readonly strides?: Shape | undefined;
}

/**
 * Chooses the device for later calls: this one, or else a new one with the greatest limits that the adapter has.
 * The default is `navigator.gpu`, and a first launch connects to that by itself.
 */
export function connect(source?: GPUDevice | GPU): Promise<GPUDevice>;

/** Waits for every call in progress, and rejects as the first of them that fails does. */
export function synchronize(): Promise<void>;

/** Gives a typed array a shape, without copying it. */
export function tensor<A extends TypedArray, const S extends Shape>(
  data: A, shape: S,
): { readonly data: A; readonly shape: S; readonly dtype: DTypeOf<A> };
export function tensor<D extends DType, A extends Arrays[D] | PlainArrays[D], const S extends Shape>(
  data: A, shape: S, dtype: D,
): { readonly data: A; readonly shape: S; readonly dtype: D };

/** A row-major copy of a tensor, on the device. */
export function toDevice<A extends TypedArray>(
  source: A, options?: BufferOptions,
): Promise<DeviceTensor<DTypeOf<A>, readonly [number]>>;
export function toDevice<D extends DType, const S extends Shape>(
  source: HostTensor<D, S> & { readonly dtype: D }, options?: BufferOptions,
): Promise<DeviceTensor<D, S>>;
export function toDevice<A extends TypedArray, const S extends Shape>(
  source: Layout<S> & { readonly data: A; readonly dtype?: never }, options?: BufferOptions,
): Promise<DeviceTensor<DTypeOf<A>, S>>;

/** A row-major tensor of zeros, on the device. */
export function zeros<D extends DType, const S extends Shape>(
  dtype: D, shape: S, options?: BufferOptions,
): Promise<DeviceTensor<D, S>>;

/** A buffer of your own as a tensor. It needs the usage `STORAGE`; `read` needs `COPY_SRC`, and `write` `COPY_DST`. */
export function wrap<D extends DType, const S extends Shape>(
  buffer: GPUBuffer, dtype: D, shape: S, options?: WrapOptions,
): DeviceTensor<D, S>;

/** The bits of the nearest 16-bit floats. */
export function toBits(values: ArrayLike<number>, dtype: "float16" | "bfloat16"): Uint16Array;

/** The values of 16-bit floats. */
export function fromBits(bits: ArrayLike<number>, dtype: "float16" | "bfloat16"): Float32Array;

/** A place in a kernel's source. Lines and columns count from 1, and the end is exclusive. */
export interface Span {
  readonly file: string;
  readonly line: number;
  readonly column: number;
  readonly endLine: number;
  readonly endColumn: number;
}

export type FaultKind = "out-of-bounds" | "barrier-divergence" | "division-by-zero" | "assertion";

/** The call was refused before anything was written. */
export class LaunchError extends Error {}

/** WebGPU refused the work, ran out of memory, or lost the device. */
export class DeviceError extends Error {}

/** The kernel misbehaved, and its outputs may be partly written. */
export class KernelFault extends Error {
  constructor(kind: FaultKind, span: Span, message: string);
  readonly kind: FaultKind;
  readonly span: Span;
}

export {};
