"""The two systems of the demo."""

from ppltrees.scm.builders import at_least, binary, categorical, noisy_and, noisy_or, noisy_xor
from ppltrees.scm.network import Network
from ppltrees.scm.trees.tree import CausalTree

FLAGS = (
    "new_cache",
    "short_ttl",
    "eager_retry",
    "big_batches",
    "sync_writes",
    "audit_log",
    "tracing",
    "client_v2",
    "server_v2",
    "strict_parser",
    "dark_mode",
    "gzip",
)


def outage() -> CausalTree:
    """An outage behind a dozen feature flags, two of which are harmless."""
    return CausalTree(
        [
            *map(binary, FLAGS),
            noisy_and("stampede", ["new_cache", "short_ttl"], strength=0.97, leak=0.1),
            noisy_or("surge", ["stampede", "eager_retry"], strength=[0.9, 0.7], leak=0.01),
            at_least("slow_disk", ["big_batches", "sync_writes", "audit_log"], 2, noise=0.03),
            noisy_or("little_headroom", ["slow_disk", "tracing"], strength=[0.95, 0.6]),
            noisy_and("overload", ["surge", "little_headroom"], strength=0.96, leak=0.05),
            noisy_xor("version_skew", ["client_v2", "server_v2"]),
            noisy_and("rejected_calls", ["version_skew", "strict_parser"]),
            noisy_or("outage", ["overload", "rejected_calls"], strength=[0.85, 0.95], leak=0.002),
        ]
    )


def web_service() -> Network:
    """What a service's dashboards measure."""
    traffic = [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]
    return Network(
        [
            binary("campaign", table=0.3),
            binary("deploy", table=0.25),
            categorical("traffic", ["low", "normal", "high"], ["campaign"], traffic),
            noisy_or("cold_cache", ["deploy"], strength=0.7, leak=0.1),
            binary("busy_database", ["traffic", "cold_cache"], [0.03, 0.3, 0.15, 0.65, 0.6, 0.95]),
            noisy_or("slow_pages", ["busy_database"], strength=0.8, leak=0.05),
            noisy_or("errors", ["deploy", "busy_database"], strength=[0.35, 0.5], leak=0.02),
            noisy_or("complaints", ["slow_pages", "errors"], strength=[0.4, 0.7], leak=0.03),
        ]
    )
