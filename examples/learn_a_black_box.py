"""Find the hidden tree inside a function that returns an exact probability."""

import ppltrees as pt

FLAGS = ["cache", "retry", "gzip", "tls", "proxy", "verbose"]


def failure_rate(flags):
    stale = 0.9 if flags["cache"] and not flags["retry"] else 0.02
    garbled = 0.8 if flags["gzip"] + flags["tls"] + flags["proxy"] >= 2 else 0.0
    return 1 - (1 - stale) * (1 - garbled)


if __name__ == "__main__":
    found = pt.learn_tree(failure_rate, FLAGS, target="failure")
    print(found)
    print("\nTo make it fail:", found.tree.explain("failure")["on"])
