// How many threads a launch runs, and how its workgroups lie.

import { LaunchError } from "./errors.js";
import { evaluate } from "./formulas.js";
import { describe, tupleText, valueText } from "./text.js";

/** @import { LaunchOptions } from "./api.js" */
/** @import { Bindings, Kernel, Value } from "./plan.js" */

/** Each extent and grid axis is below this, so that a kernel can hold it in an int32. */
export const LIMIT = 2 ** 31;

/** @param {readonly number[]} numbers */
export function product(numbers) {
  return numbers.reduce((total, each) => total * each, 1);
}

/** The threads that the options ask for, before they are rounded.
 * @param {Kernel} kernel @param {LaunchOptions} options */
export function givenGrid({ block, team }, { grid, blocks }) {
  if (blocks == null) return grid == null ? undefined : checked(sizesOf(grid, "grid="), () => "grid=", team);
  if (grid != null) throw new LaunchError("pass grid= in threads or blocks= in blocks, but not both");
  if (!block) {
    throw new LaunchError("blocks= is for kernels that use blocks; this one is free, so pass grid= in threads");
  }
  const threads = sizesOf(blocks, "blocks=").map((count, axis) => BigInt(count) * BigInt(block[axis]));
  return checked(threads, () => "blocks=", block);
}

/** The threads that run: those given, or else the default grid, in whole blocks.
 * @param {Kernel} kernel @param {number[] | undefined} given @param {Bindings} bindings */
export function launchedGrid(kernel, given, bindings) {
  const { team } = kernel;
  const blocks = (given ?? defaultGrid(kernel, bindings)).map((threads, axis) => Math.ceil(threads / team[axis]));
  const rounded = blocks.map((count, axis) => count * team[axis]);
  const grid = checked(rounded, () => "the grid, rounded up to whole blocks,", team);
  if (kernel.needsWholeBlocks && given?.some((threads, axis) => threads !== grid[axis])) {
    throw new LaunchError(
      `grid= counts threads, and ${tupleText(given)} is not whole blocks of ${tupleText(team)}. ` +
        "The kernel reads block_id but not global_id, so pass blocks= to count blocks",
    );
  }
  if (kernel.cooperative && product(blocks) >= LIMIT) {
    throw new LaunchError(`the grid has ${blocks.join(" x ")} blocks, but a launch has fewer than 2^31`);
  }
  return grid;
}

/** The workgroups are numbered, and fill rows. The last row may have some to spare, and those do nothing.
 * @param {Kernel} kernel @param {number[]} grid */
export function workgroups({ tile, mostAcross }, grid) {
  const counts = grid.map((threads, axis) => Math.ceil(threads / tile[axis]));
  const count = product(counts);
  if (count >= LIMIT) {
    const exactly = counts.reduce((total, each) => total * BigInt(each), 1n);
    throw new LaunchError(`the grid ${tupleText(grid)} needs ${exactly} blocks, and the GPU runs fewer than 2^31`);
  }
  const rows = Math.ceil(count / mostAcross);
  return [Math.ceil(count / rows), rows];
}

/** @param {unknown} given @param {string} option @returns {(number | bigint)[]} */
function sizesOf(given, option) {
  const sizes = Array.isArray(given) ? [...given] : [given];
  if (sizes.length < 1 || sizes.length > 3) {
    throw new LaunchError(`${option} takes one to three axes, not ${sizes.length}`);
  }
  if (!sizes.every((size) => Number.isInteger(size) || typeof size === "bigint")) {
    const shown = Array.isArray(given) ? `[${sizes.map(describe).join(", ")}]` : describe(given);
    throw new LaunchError(`${option} takes an integer or an array of one to three integers, not ${shown}`);
  }
  return sizes;
}

/** An axis that `sizes` leaves out is as long as in `omitted`.
 * @param {Value[]} sizes @param {() => string} source @param {number[]} omitted */
function checked(sizes, source, omitted) {
  return omitted.map((otherwise, axis) => {
    const size = Number(sizes[axis] ?? otherwise);
    if (size >= 0 && size < LIMIT) return size;
    const shown = valueText(BigInt(sizes[axis]));
    throw new LaunchError(`${source()} has ${shown} threads on axis ${axis}, but an axis has 0 to 2^31 - 1`);
  });
}

/** @param {Kernel} kernel @param {Bindings} bindings */
function defaultGrid(kernel, bindings) {
  const { grid, team } = kernel;
  if (!grid) return team.map((_, axis) => axisSize(kernel, axis, bindings));
  const { results, inputs } = evaluate(grid, bindings);
  return checked(results, () => `the grid \`${grid.text}\`${inputs()}`, team);
}

/** @param {Kernel} kernel @param {number} axis @param {Bindings} bindings */
function axisSize({ candidates, team, cooperative, block }, axis, { views }) {
  const size = team[axis];
  const found = candidates[axis]?.map(({ tensor, dimension, countsBlocks }) => {
    const extent = views[tensor].shape[dimension];
    return { tensor, dimension, countsBlocks, extent, blocks: countsBlocks ? extent : Math.ceil(extent / size) };
  });
  if (!found) return size;
  const threads = found.find((each) => !each.countsBlocks)?.extent;
  const agree = found.every(({ blocks, countsBlocks, extent }) => {
    return blocks === found[0].blocks && (countsBlocks || extent === threads);
  });
  if (found.length && agree) return found[0].blocks * size;

  const ids = cooperative ? `global_id(${axis}) or block_id(${axis})` : `global_id(${axis})`;
  const listed = found.map(({ tensor, dimension, countsBlocks, extent }) => {
    const unit = countsBlocks ? " blocks" : cooperative ? " threads" : "";
    return `${views[tensor].name}.shape[${dimension}] is ${extent}${unit}`;
  });
  const unit = cooperative ? `; a block has ${size} threads on it` : "";
  const reason = found.length
    ? `the dimensions indexed by ${ids} disagree (${listed.join(", ")}${unit})`
    : `no tensor dimension is indexed by exactly ${ids}`;
  const help = `pass ${block ? "grid= or blocks=" : "grid="}, or state it with gpu.launch`;
  throw new LaunchError(`axis ${axis} has no default size, because ${reason}; ${help}`);
}
