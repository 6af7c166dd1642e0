"""Finds the columns that no regression can use, before they turn into a singular matrix."""

import numpy as np
import pandas as pd

# The share of a column's spread that the earlier ones must leave unexplained.
LEAST_OWN_SHARE = 1e-6


def unusable_columns(frame: pd.DataFrame) -> dict[str, str]:
    """Constant columns, and those that follow from the ones before them, each with the reason."""
    reasons: dict[str, str] = {}
    kept: list[str] = []
    centred = frame - frame.mean()
    for name in frame.columns:
        values, earlier = centred[name].to_numpy(float), centred[kept].to_numpy(float)
        left = values - earlier @ np.linalg.lstsq(earlier, values)[0]
        if np.ptp(values) <= 1e-12 * frame[name].abs().max():
            reasons[name] = "is constant"
        elif np.linalg.norm(left) < LEAST_OWN_SHARE * np.linalg.norm(values):
            reasons[name] = f"follows exactly from {', '.join(kept)}"
        else:
            kept.append(name)
    return reasons
