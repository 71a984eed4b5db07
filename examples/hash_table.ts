// Counts nonzero keys in an open-addressed hash table. Shows compare-and-swap in a `do … while` loop.
import { device, gpu, kernel, type Index, type Tensor, type int32, type uint32 } from "lanewise";

const EMPTY = 0;

/** The last step of MurmurHash3. */
const scramble = device((h: uint32): uint32 => {
  h = Math.imul(h ^ (h >>> 16), 0x85ebca6b);
  h = Math.imul(h ^ (h >>> 13), 0xc2b2ae35);
  return h ^ (h >>> 16);
});

export const hashTable = kernel(function hashTable<Slots extends number>(
  keys: Tensor<uint32, [number]>, table: Tensor<uint32, [Slots]>, counts: Tensor<int32, [Slots]>, i: Index,
) {
  const key = keys[i];
  const home = ((scramble(key) >>> 1) | 0) % table.length;
  let slot = home, placed = false;
  do {
    const owner = gpu.atomicCas(table, slot, EMPTY, key);
    placed = owner === EMPTY || owner === key;
    if (placed) break;
    slot = (slot + 1) % table.length;
  } while (slot !== home);
  gpu.assert(placed, "the table is full");
  gpu.atomicAdd(counts, slot, 1);
});
