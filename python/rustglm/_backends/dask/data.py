"""Rows in partitions: what the first round learns of them, and sums over them in later rounds."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._input.checks import Counts, Floats
from ..._input.frames import column_keys
from ..._input.matrices import check_shape
from ..._input.rows import Inputs
from ..._input.targets import (
    check_classes,
    check_total_weight,
    class_factors,
    distinct_labels,
    label_targets,
)
from ..._selection.folds import Folds
from ..._spec.dataset import outputs_of
from ..._spec.options import FitOptions
from ..._spec.records import DataSummary
from ..._spec.scales import merge_scales
from ..._terms.encoding import CoefNames, Encoding
from . import workers
from .fingerprint import ChangeDetector, data_changed
from .partitions import Partitions, is_stored
from .workers import Fit, Partition, PartitionSummary, Round


class Division(NamedTuple):
    """The folds of a search, over the partitions."""

    folds: Folds
    #: For each partition, the rows of each stratum in earlier ones.
    starts: Counts
    #: As in `Round`.
    sorts: bool


class PartitionedData:
    """Making it takes one round."""

    def __init__(
        self, options: FitOptions, inputs: Inputs, partitions: Partitions, encoding: Encoding | None
    ) -> None:
        self.options, self.needs_offset = options, inputs.offset is not None
        self._partitions, self.encoding = partitions, encoding
        self.columns: Sequence[Hashable] | None = (
            column_keys(inputs.X) if encoding is None else CoefNames(encoding)
        )
        self.has_offset = self.needs_offset or bool(encoding and encoding.offsets)
        # Workers get class weights as numbers, so the option need not be picklable.
        self._sent = options._replace(class_weight=None)
        summaries = self._partitions.each(workers.summarise, self._sent)
        seen = [each for each in summaries if each]
        self.shape = int(sum(each.counts.sum() for each in seen)), self._partitions.n_columns
        check_shape((min(self.shape[0], 1), self.shape[1]))

        self.classes = None
        if options.loss.classifies:
            labels = np.concatenate([each.labels for each in seen])
            self.classes = distinct_labels(labels, several=True)
            check_classes(self.classes, 0.0 if self.has_offset else None)
        self.outputs = outputs_of(options.loss, self.classes)
        self._count_classes(summaries)
        weights, targets, offsets = self.totals.T
        check_total_weight(weights.sum())
        self.total_weight: float = float(self.class_factors(self.totals) @ weights)
        self._scales = reduce(merge_scales, (each.scales for each in seen if each.scales))
        # A sparse block can be centred only in a column that it stores in every row.
        centres = (each.centres for each in seen if each.scales)
        self._centres = reduce(lambda kept, own: kept * (own != 0), centres).tolist()
        # The kernels take eight classes of a multinomial in each pass.
        passes = -(-self.outputs.size // 8) if self.outputs.joint else 1
        self._pass_cost = passes * sum(each.pass_cost for each in seen)
        self._gram_entry_cost = sum(each.gram_entry_cost for each in seen)
        self._precision = max(each.precision for each in seen)
        if self.classes is not None:
            # Each partition coded only the labels that it has.
            targets = weights * label_targets(self.classes, self.classes)
        means = targets.sum() / weights.sum(), offsets.sum() / weights.sum()
        self.detector = ChangeDetector(
            self._scales, self.shape[0], *means, stored=is_stored(inputs.X)
        )

    def _count_classes(self, summaries: Sequence[PartitionSummary | None]) -> None:
        size = 1 if self.classes is None else len(self.classes)
        #: The rows by partition and class; and for each class, the sums of `workers._totals`.
        self.counts, self.totals = np.zeros((len(summaries), size), np.intp), np.zeros((size, 3))
        first_rows = np.full(size, self.shape[0])
        for number, summary in enumerate(summaries):
            if summary is not None:
                own = [0] if self.classes is None else np.searchsorted(self.classes, summary.labels)
                rows = self.counts.sum() + summary.first_rows
                first_rows[own] = np.minimum(first_rows[own], rows)
                self.counts[number, own] = summary.counts
                self.totals[own] += summary.totals
        self.class_order = np.argsort(first_rows)

    def total(
        self, work: Callable[[Partition, Any], list[Any]], arguments: Any, division: Division | None
    ) -> list[Any]:
        """One round: the sums of `work` over the partitions, which must not have changed."""
        folds, starts, sorts = division or (None, None, False)
        asked = Round(
            work, arguments, self._sent, self.classes, self.detector.projection, folds, sorts
        )
        found = self._partitions.total(workers.run_round, asked, starts)
        if not found:
            raise data_changed()
        self.detector.check(found[0], with_folds=division is not None)
        return found[1:]

    def class_factors(self, totals: Floats) -> Floats:
        if self.classes is None:
            return np.ones(1)
        return class_factors(self.options.class_weight, self.classes, totals[:, 0])

    def fits(self, fold: int | None, totals: Floats) -> list[tuple[Fit, DataSummary]]:
        """For the rows outside this fold: one fit, or one for each class against the rest."""
        factors = self.class_factors(totals)
        factors = factors / (factors @ totals[:, 0])
        shares, targets, offsets = (factors[:, np.newaxis] * totals).T
        summary = DataSummary(
            options=self.options,
            n_rows=self.shape[0],
            n_partitions=len(self._partitions),
            pass_cost=self._pass_cost,
            gram_entry_cost=self._gram_entry_cost,
            precision=self._precision,
            centres=self._centres,
            target=targets.sum() if self.classes is None else 2 * shares[1] - 1,
            offset=offsets.sum() if self.has_offset else None,
            frequencies=shares.tolist() if self.outputs.joint else [],
        )
        if self.outputs.n_fits == 1:
            return [(Fit(fold, None, factors), summary)]
        return [
            (Fit(fold, k, factors), summary._replace(target=2 * share - 1))
            for k, share in enumerate(shares)
        ]
