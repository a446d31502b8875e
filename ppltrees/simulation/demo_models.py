"""The two systems of the demo."""

from ppltrees.scm.builders import binary, noisy_and, noisy_or
from ppltrees.scm.network import Network
from ppltrees.scm.trees.tree import CausalTree

FLAGS = ("new_cache", "short_ttl", *(f"flag_{number}" for number in range(3, 101)))


def outage() -> CausalTree:
    """Two of a hundred feature flags bring an outage more often than not, and one comes now and then regardless."""
    stampede = noisy_and("stampede", FLAGS[:2], strength=1.0, leak=0.0)
    return CausalTree([*map(binary, FLAGS), stampede, noisy_or("outage", ["stampede"], strength=0.6, leak=0.01)])


def web_service() -> Network:
    """A crowd, which no dashboard shows, both slows the pages and brings errors. Only errors bring complaints."""
    return Network(
        [
            binary("crowd", table=0.4, latent=True),
            noisy_or("slow_pages", ["crowd"], strength=0.85, leak=0.05),
            noisy_or("errors", ["crowd"], strength=0.75, leak=0.05),
            noisy_or("complaints", ["errors"], strength=0.7, leak=0.1),
        ]
    )
