"""What can befall the nodes of a `LocalCluster`."""

import random
import signal
import time
from contextlib import closing, contextmanager, suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from tests.fleet.harness import until


class BrokerFaults:
    """Each fault returns once every replica is in sync again, so that Kafka keeps what it acknowledged."""

    def __init__(self, cluster, seed):
        self._cluster = cluster
        self._rng = random.Random(seed)

    def restart_broker(self):
        self._any_node().restart()
        self._wait_in_sync()

    def kill_broker(self):
        """Kill a node that is not the active controller."""
        node = self._any_node(but=self._controller())
        node.kill()
        node.start()
        self._wait_in_sync()

    def kill_controller(self):
        """Kill the active controller, and start it again once another node has taken over."""
        number = self._controller()
        self._cluster.nodes[number].kill()
        self._wait_for_successor(number)
        self._cluster.nodes[number].start()
        self._wait_in_sync()

    def freeze_controller(self):
        """Freeze the active controller until another node has taken over. It wakes thinking that it leads."""
        number = self._controller()
        with _frozen(self._cluster.nodes[number]):
            self._wait_for_successor(number)
        self._wait_in_sync()

    def kill_all_brokers(self):
        for node in self._cluster.nodes.values():
            node.kill()
        self._cluster.start()
        self._wait_in_sync()

    def stall_broker(self):
        """Freeze a node for less than its session, which holds up every write meanwhile."""
        with _frozen(self._any_node()):
            time.sleep(self._rng.uniform(0.5, 1.5))

    def move_leaders(self):
        """Give each partition another leader, which also moves the group and transaction coordinators."""
        before = self._wait_in_sync()
        orders = {
            key: sorted(partition.replicas, key=lambda node: (node == partition.leader, self._rng.random()))
            for key, partition in before.items()
        }

        def moved():
            with suppress(KafkaError), closing(KafkaAdminClient(**options)) as admin:
                admin.alter_partition_reassignments(orders)
                admin.elect_leaders(0, sorted({key.topic for key in orders}), raise_errors=False)
            now = self._wait_in_sync()
            return all(now[key].leader != before[key].leader for key in before)

        options = {"bootstrap_servers": self._cluster.bootstrap, "request_timeout_ms": 10_000}
        until(moved, "new leaders")

    def _controller(self):
        return until(self._cluster.active_controller, "a controller")

    def _any_node(self, but=None):
        return self._rng.choice([node for number, node in self._cluster.nodes.items() if number != but])

    def _wait_for_successor(self, number):
        until(lambda: self._cluster.active_controller() not in (None, number), "another controller")

    def _wait_in_sync(self):
        """Return the partitions' metadata, once each has a replica in sync on every node."""
        admin = AdminClient({"bootstrap.servers": self._cluster.bootstrap, "log_level": 0})

        def in_sync():
            with suppress(KafkaException):
                partitions = {
                    TopicPartition(name, number): partition
                    for name, topic in admin.list_topics(timeout=5).topics.items()
                    for number, partition in topic.partitions.items()
                }
                size = len(self._cluster.nodes)
                return (
                    all(len(one.isrs) == size and one.leader > 0 for one in partitions.values())
                    and partitions
                )

        return until(in_sync, "all replicas to be in sync")


@contextmanager
def _frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)
