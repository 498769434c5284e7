import numpy as np

import sparse_lab as sl
from tests.course.answers import right, wrong


@right("settle_up")
def _(amounts, payer, n):
    paid = np.array([amounts[payer == friend].sum() for friend in range(n)])
    return paid - paid.mean()


@wrong("settle_up", says="has vanished")
def _(amounts, payer, n):
    return sl.segment_sum(amounts, payer) - sum(amounts) / n


@wrong("settle_up", says="the average receipt")
def _(amounts, payer, n):
    return sl.segment_sum(amounts, payer, n) - sum(amounts) / len(amounts)


@wrong("settle_up", says="signs are swapped")
def _(amounts, payer, n):
    paid = sl.segment_sum(amounts, payer, n)
    return paid.mean() - paid


@wrong("settle_up", says="four friends only")
def _(amounts, payer, n):
    paid = sl.segment_sum(amounts, payer, 4)
    return paid - paid.sum() / n


@wrong("settle_up", says="on this trip only")
def _(amounts, payer, n):
    return sl.segment_sum(amounts, payer, n) - 80 / 4
