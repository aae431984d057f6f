"""Robust summaries of timing samples, which have a floor and a long tail."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

RUN_TO_RUN_US = 0.15  # how far the same short kernel drifts from one process to the next
_IQR_OF_A_NORMAL = 1.349  # in standard deviations
_MEDIAN_ERROR_OVER_MEAN_ERROR = math.sqrt(math.pi / 2)


@dataclass(frozen=True)
class Timing:
    samples_us: tuple[float, ...]

    @property
    def median_us(self) -> float:
        return statistics.median(self.samples_us)

    @property
    def spread(self) -> float:
        """The interquartile range over the median."""
        return interquartile_range(self.samples_us) / self.median_us if self.median_us else 0.0


def interquartile_range(samples: Sequence[float]) -> float:
    if len(samples) < 2:
        return 0.0
    lower, _, upper = statistics.quantiles(samples, n=4, method="inclusive")
    return upper - lower


def median_error(samples: Sequence[float]) -> float:
    """The standard error of the median, were the samples independent."""
    deviation = interquartile_range(samples) / _IQR_OF_A_NORMAL
    return _MEDIAN_ERROR_OVER_MEAN_ERROR * deviation / math.sqrt(len(samples)) if samples else 0.0


def noise_between(old: Sequence[float], new: Sequence[float]) -> float:
    """The gap between two runs' medians, in microseconds, that noise alone could explain.

    More samples cannot shrink it below their own spread: what differs between runs, such as where the
    buffers lie, is the same for every sample of one.
    """
    chance = 3 * math.hypot(median_error(old), median_error(new))
    return max(chance, (interquartile_range(old) + interquartile_range(new)) / 2, RUN_TO_RUN_US)
