"""The search for a peer's fastest mapping and block, on made-up costs."""

import functools
import math

import blocks
import cases


def search(case, cost, most_threads=1024):
    """The best launch, and all that were tried."""
    tried = []

    def start(order, _blocks, block, grid):
        tried.append(blocks.Launch(order, block, grid))
        return cost(order, block) * math.prod(grid)

    peers = {order: blocks.Peer(functools.partial(start, order), most_threads) for order in blocks.orders(case)}
    return blocks.fastest(case, peers, lambda launch: launch()), tried


def test_the_search_finds_the_best_mapping_and_block_without_running_a_poor_mapping_in_full():
    case = cases.convolution(8, 64, 256, 256)
    speeds = {(2, 0, 1): 1, (2, 1, 0): 1.2}
    best, tried = search(case, lambda order, block: speeds.get(order, 30) * (0.9 if block == (64, 4, 1) else 1))
    assert best == blocks.Launch((2, 0, 1), (64, 4, 1), (64, 256, 256))
    assert best.blocks == (4, 16, 256)
    assert {launch.order for launch in tried if launch.grid == case.grid} == set(speeds)


def test_the_search_keeps_to_what_a_gpu_launches():
    best, _ = search(cases.gelu(1 << 20), lambda order, block: 1 / block[0], most_threads=640)
    assert best.block == (512,)
    best, _ = search(cases.gather(65536, 4, 1024), lambda order, block: block[1] + order[1] * 100)
    assert (best.order, best.block[1]) == ((1, 0), 4)  # 65,536 blocks along y would be one too many


def test_few_threads_may_each_have_a_block():
    best, _ = search(cases.row_sum(32, 1 << 20), lambda order, block: block[0])
    assert (best.block, best.blocks) == ((1,), (32,))
