"""The data sets that the tick project publishes, downloaded once and then read from a cache."""

from . import download_helper
from .download_helper import fetch_tick_dataset

__all__ = ["download_helper", "fetch_tick_dataset"]
