"""The fleet-wide gauges, which every worker reads off its own replica."""

from collections.abc import Iterator

from streamclf.examples import class_key
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Reading
from streamclf.training.replica import Replica


def replica_readings(replica: Replica) -> Iterator[Reading]:
    classifier, tally, audit = replica.classifier, replica.quality.tally, replica.audit.tally
    classes = classifier.classes
    yield Reading(catalogue.MODEL_EXAMPLES, classifier.examples)
    yield Reading(catalogue.MODEL_CLASSES, len(classes))
    yield Reading(catalogue.MODEL_OFFSET, replica.offset)
    yield Reading(catalogue.MODEL_THRESHOLD, classifier.threshold)
    yield Reading(catalogue.MODEL_INFO, 1, (replica.lineage,))
    yield Reading(catalogue.LEARNING_FROZEN, replica.frozen is not None)

    spelled = {class_key(name): name for name in classes}
    tables = tally.tables()
    for key, table in tables.items():
        label = (spelled.get(key, key),)
        yield Reading(catalogue.PRECISION, table.precision, label)
        yield Reading(catalogue.RECALL, table.recall, label)
        yield Reading(catalogue.F1, table.f1, label)
        yield Reading(catalogue.FALLOUT, table.fallout, label)
        yield Reading(catalogue.SUPPORT, table.support, label)
    for key in spelled.keys() - tables.keys():
        yield Reading(catalogue.SUPPORT, 0, (spelled[key],))

    micro = tally.micro()
    for metric, measure in (
        (catalogue.AVERAGE_PRECISION, "precision"),
        (catalogue.AVERAGE_RECALL, "recall"),
        (catalogue.AVERAGE_F1, "f1"),
    ):
        yield Reading(metric, getattr(micro, measure), ("micro",))
        yield Reading(metric, tally.macro(measure), ("macro",))
    yield Reading(catalogue.SCORED, tally.total)
    yield Reading(catalogue.AUDIT_PRECISION, audit.micro().precision)
    yield Reading(catalogue.AUDIT_RECALL, audit.micro().recall)
    yield Reading(catalogue.AUDIT_SCORED, audit.total)
