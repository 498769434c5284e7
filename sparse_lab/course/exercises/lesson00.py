"""The exercise of lesson 00, Start here."""

import sparse_lab as sl
from sparse_lab.course import exercise


def receipts(rng, size):
    n = int(rng.integers(2, 6))
    return n * rng.integers(1, 9, size), rng.integers(0, n, size), n


def leaves_out_n(amounts, payer, n):
    """Whoever comes after the last payer has vanished. Pass `n` to `sl.segment_sum`, so that it
    knows how many friends there are."""
    return sl.segment_sum(amounts, payer) - amounts.sum() / n


def always_four_friends(amounts, payer, n):
    """That works for four friends only. Call `sl.segment_sum` with `n` in place of the 4."""
    return sl.segment_sum(amounts, payer, 4) - amounts.sum() / n


def always_twenty(amounts, payer, n):
    """A fair share was 20 on this trip only. Work it out from `amounts` and `n`."""
    return sl.segment_sum(amounts, payer, n) - 20


def shares_by_receipt(amounts, payer, n):
    """That takes off the average receipt. A fair share is the whole bill divided by the number of
    friends."""
    return sl.segment_sum(amounts, payer, n) - amounts.mean()


def takes_nothing_off(amounts, payer, n):
    """That is what each friend paid. Now take off the fair share."""
    return sl.segment_sum(amounts, payer, n)


def signs_swapped(amounts, payer, n):
    """The signs are swapped: a friend who paid more than their share should come out positive."""
    return amounts.sum() / n - sl.segment_sum(amounts, payer, n)


def rounds_the_share(amounts, payer, n):
    """`//` rounds the share down, and some money goes missing. Divide with `/`."""
    return sl.segment_sum(amounts, payer, n) - amounts.sum() // n


@exercise(
    cases=[
        ([12, 30, 8, 5, 15, 10], [0, 1, 0, 3, 1, 0], 4),
        ([6, 3], [0, 1], 3),
        ([4, 1, 2], [1, 0, 1], 2),
    ],
    random=receipts,
    mistakes=[
        leaves_out_n,
        always_four_friends,
        always_twenty,
        shares_by_receipt,
        takes_nothing_off,
        signs_swapped,
        rounds_the_share,
    ],
    hints=[
        "What each friend paid is the segment sum from above, with `n` in place of 4.",
        "`paid` is `sl.segment_sum(amounts, payer, n)`. The whole bill is `amounts.sum()`, and `n` "
        "friends share it.",
    ],
)
def settle_up(amounts, payer, n):
    paid = sl.segment_sum(amounts, payer, n)
    fair_share = amounts.sum() / n
    return paid - fair_share
