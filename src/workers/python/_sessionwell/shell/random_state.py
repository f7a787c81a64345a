"""Works out the state behind `$RANDOM`, which bash does not show, from the numbers that it draws."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

DRAWS = 4
PRIME = 2**31 - 1
LOW = 2**15 - 1


class Generator(NamedTuple):
    factor: int
    increment: int
    modulus: int
    number: Callable[[int], int]
    states_behind: Callable[[int], Iterable[int]]

    def after(self, state: int) -> int:
        return (state * self.factor + self.increment) % self.modulus

    def before(self, state: int) -> int:
        return (state - self.increment) * pow(self.factor, -1, self.modulus) % self.modulus

    def goes_on_with(self, state: int, numbers: list[int]) -> bool:
        for wanted in numbers:
            last = self.number(state)
            state = self.after(state)
            if self.number(state) == last:  # Bash never gives one number twice in a row.
                state = self.after(state)
            if self.number(state) != wanted:
                return False
        return True


GENERATORS = (
    # Bash 5.1 and later, then 4.0 to 5.0, then 3.2.
    Generator(
        16807,
        0,
        PRIME,
        lambda state: (state >> 16 ^ state) & LOW,
        lambda number: (top << 15 | number ^ top >> 1 for top in range(2**16)),
    ),
    Generator(16807, 0, PRIME, lambda state: state & LOW, lambda number: range(number, PRIME, 2**15)),
    Generator(
        1103515245,
        12345,
        2**31,
        lambda state: state >> 16,
        lambda number: range(number << 16, number + 1 << 16),
    ),
)


def command_to_draw_again(numbers: list[int]) -> str | None:
    """The command after which `$RANDOM` gives these numbers next. None if no known bash draws them."""
    first, *rest = numbers
    for generator in GENERATORS:
        for state in generator.states_behind(first):
            if generator.goes_on_with(state, rest):
                seed = generator.before(state)
                # A new seed counts as a draw of 0, which bash would not repeat.
                return f"RANDOM={seed}" if first else f"RANDOM={generator.before(seed)}; __sw_drawn=$RANDOM"
    return None
