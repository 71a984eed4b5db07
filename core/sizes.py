"""Rounds counts and sizes up."""


def divided_up(size: int, unit: int) -> int:
    return -(-size // unit)


def rounded_up(size: int, unit: int) -> int:
    return divided_up(size, unit) * unit


def power_of_two_above(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()
