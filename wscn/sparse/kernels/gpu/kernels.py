"""Triton kernels: neighbour search, and the convolution and its weight gradient as implicit matrix products.

Voxel counts are never specialised on, so a new scene compiles nothing. Row offsets are 64-bit.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["count", "halvings"])
def search(
    keys: tl.tensor, shifts: tl.tensor, table: tl.tensor, count: tl.tensor, halvings: tl.tensor, ROWS: tl.constexpr
) -> None:
    """One program finds one offset's neighbours for a tile of rows, by bisection."""
    row, k = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1)
    wanted = tl.load(keys + row, mask=row < count, other=0) + tl.load(shifts + k)
    found = tl.zeros([ROWS], tl.int32)  # becomes the last row whose key is at most `wanted`
    for halving in range(halvings):
        probe = found + (1 << (halvings - 1 - halving))
        key = tl.load(keys + probe, mask=probe < count, other=0)
        found = tl.where((probe < count) & (key <= wanted), probe, found)
    found = tl.where(tl.load(keys + found) == wanted, found, -1)
    tl.store(table + k.to(tl.int64) * count + row, found, mask=row < count)


@triton.jit
def _gather(matrix: tl.tensor, row: tl.tensor, column: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """[rows, columns] of a matrix, with zeros for row -1 and for columns past its width."""
    inside = (row[:, None] >= 0) & (column[None, :] < WIDTH)
    return tl.load(matrix + row[:, None].to(tl.int64) * WIDTH + column[None, :], mask=inside, other=0.0)


@triton.jit
def convolve(
    x: tl.tensor,
    weight: tl.tensor,
    table: tl.tensor,
    order: tl.tensor,
    offsets_of_tile: tl.tensor,
    offset_counts: tl.tensor,
    input_scale: tl.tensor,
    output_scale: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    residual: tl.tensor,
    y: tl.tensor,
    OFFSETS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    RELU: tl.constexpr,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    INS: tl.constexpr,
    OUTS: tl.constexpr,
) -> None:
    """One program owns a tile of outputs, and visits only the offsets at which that tile has neighbours."""
    tile, column = tl.program_id(0), tl.program_id(1) * OUTS + tl.arange(0, OUTS)
    place, length = tile * ROWS + tl.arange(0, ROWS), tl.num_programs(0).to(tl.int64) * ROWS
    chunks: tl.constexpr = (IN + INS - 1) // INS
    total = tl.zeros([ROWS, OUTS], tl.float32)
    for step in range(tl.load(offset_counts + tile) * chunks):  # one flat loop, which Triton can pipeline
        k = tl.load(offsets_of_tile + tile * OFFSETS + step // chunks)
        channel = step % chunks * INS + tl.arange(0, INS)
        source = tl.load(table + k * length + place)
        features = _gather(x, source, channel, IN)
        if input_scale is not None:
            scale = tl.load(input_scale + source, mask=source >= 0, other=0.0)
            features = (features.to(tl.float32) * scale[:, None]).to(features.dtype)
        if TRANSPOSED:
            matrix = tl.trans(_gather(weight + k * (IN * OUT), tl.where(column < OUT, column, -1), channel, IN))
        else:
            matrix = _gather(weight + k * (IN * OUT), tl.where(channel < IN, channel, -1), column, OUT)
        total = tl.dot(features, matrix, total, input_precision=PRECISION)

    row = tl.load(order + place)
    if output_scale is not None:
        total *= tl.load(output_scale + row, mask=row >= 0, other=0.0)[:, None]
    if gain is not None:
        total *= tl.load(gain + column, mask=column < OUT, other=0.0).to(tl.float32)[None, :]
    if bias is not None:
        total += tl.load(bias + column, mask=column < OUT, other=0.0).to(tl.float32)[None, :]
    if residual is not None:
        total += _gather(residual, row, column, OUT).to(tl.float32)
    if RELU:
        total = tl.where(total < 0, 0.0, total)
    inside = (row[:, None] >= 0) & (column[None, :] < OUT)
    tl.store(y + row[:, None].to(tl.int64) * OUT + column[None, :], total.to(y.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=["tiles", "shares"])
def weight_gradient(
    x: tl.tensor,
    gradient: tl.tensor,
    table: tl.tensor,
    order: tl.tensor,
    tiles_of_offset: tl.tensor,
    tile_counts: tl.tensor,
    partial: tl.tensor,
    tiles: tl.tensor,
    shares: tl.tensor,
    OFFSETS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    INS: tl.constexpr,
    OUTS: tl.constexpr,
) -> None:
    """Split-K: one program sums one share of an offset's tiles into `partial` [shares, offsets, in, out]."""
    share, k = tl.program_id(0) // OFFSETS, (tl.program_id(0) % OFFSETS).to(tl.int64)
    channel, column = tl.program_id(1) * INS + tl.arange(0, INS), tl.program_id(2) * OUTS + tl.arange(0, OUTS)
    total = tl.zeros([INS, OUTS], tl.float32)
    for index in range(share, tl.load(tile_counts + k), shares):
        place = tl.load(tiles_of_offset + k * tiles + index) * ROWS + tl.arange(0, ROWS)
        features = _gather(x, tl.load(table + k * tiles * ROWS + place), channel, IN)
        slopes = _gather(gradient, tl.load(order + place), column, OUT)
        total = tl.dot(tl.trans(features), slopes, total, input_precision=PRECISION)
    matrix = partial + tl.program_id(0).to(tl.int64) * (IN * OUT)
    inside = (channel[:, None] < IN) & (column[None, :] < OUT)
    tl.store(matrix + channel[:, None] * OUT + column[None, :], total, mask=inside)
