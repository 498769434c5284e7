"""What each reduction means, in arithmetic that neither rounds to a dtype nor overflows."""

import numpy as np

from sparse_lab.trace.steps import TracedStep

MOST_CHECKED = 64  # units of a result that are worked out again


@np.errstate(all="ignore")
def fold(how: str, rows: np.ndarray) -> np.ndarray:
    """Reduce some rows to one. ``=`` keeps the last."""
    if how == "count":
        return np.array([len(rows)])
    if how in ("=", "any", "all", "argmax", "argmin") or rows.dtype.kind not in "biuf":
        return rows[-1] if how == "=" else np.asarray(getattr(rows, how)(0))
    wide = rows if how in ("max", "min") else rows.astype(float)
    if how == "sub":
        return wide[0] - wide[1:].sum(0)
    if how == "sqrtn":
        return wide.sum(0) / np.sqrt(len(wide))
    return np.logaddexp.reduce(wide, 0) if how == "logsumexp" else getattr(wide, how)(0)


def members(step: TracedStep, unit: int, routes: np.ndarray) -> np.ndarray:
    """Return the rows that some routes bring to a unit, after any that was there and takes part."""
    rows = step.routes[0].carried(routes)
    if step.before is not None and not step.fresh:
        return np.vstack([step.before.data.reshape(-1, rows.shape[1])[unit], rows])
    return rows


def agree(a: np.ndarray, b: np.ndarray, scale: float = 0) -> bool:
    """Tell whether two rows are equal but for rounding. `scale` is that of the terms."""
    if a.dtype.kind not in "biufc" or b.dtype.kind not in "biufc":
        return a.tolist() == b.tolist()
    return np.allclose(a * 1.0, b * 1.0, 1e-2 if b.itemsize < 4 else 1e-4, 1e-6 * scale, True)


@np.errstate(all="ignore")
def bears_out(step: TracedStep) -> bool:
    """Check a model of another framework's call against the answer that the framework gave."""
    routes = step.routes[0]
    result = step.targets[0].data.reshape(-1, routes.width)
    for unit in np.unique(routes.targets[: MOST_CHECKED**2])[:MOST_CHECKED]:
        rows = members(step, unit, routes.into(unit))
        scale = np.nan_to_num(np.abs(rows * 1.0), posinf=0).max() if rows.dtype.kind == "f" else 0
        expected, given = fold(step.how, rows), result[unit]
        cut = step.how == "mean" and given.dtype.kind in "iu" and (abs(expected - given) < 1).all()
        if not (cut or agree(expected, given, scale)):
            return False
    return True
