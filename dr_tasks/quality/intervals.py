"""95% intervals for scores that were estimated from a sample."""

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]


def interval(
    value: float, terms: np.ndarray, population: float = np.inf, limits: Interval = (-np.inf, 1)
) -> Interval:
    """Student's interval for a value that varies like the mean of `terms`, drawn without replacement."""
    count = len(terms)
    error = terms.std(ddof=1) * np.sqrt((1 - count / population) / count)
    reach = float(stdtrit(count - 1, 0.975) * error)
    return max(value - reach, limits[0]), min(value + reach, limits[1])
