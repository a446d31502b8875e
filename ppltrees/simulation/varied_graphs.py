"""A broad prior over graphs. Its numbers are that prior itself, chosen to be wide and fitted to nothing."""

import math

import numpy as np

# Each variable's parents, which come before it.
Families = list[list[int]]

MOST_SPARSE_PARENTS, MOST_DENSE_PARENTS = 7, 30


def log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def sparse_families(size: int, random: np.random.Generator) -> Families:
    """Parents come from all earlier variables, and may favour hubs, neighbours in the order, or closed triangles."""
    density = random.uniform(0.8, 2.4) if random.random() < 0.8 else random.uniform(0, 3.5)
    if random.random() < 0.4:
        degrees = random.binomial(np.arange(size), min(2 * density / size, 0.8))
    else:
        rooted = random.uniform(0, 0.35)
        degrees = (1 + random.binomial(5, np.clip(density / (1 - rooted) - 1, 0, 3) / 5, size)) * (
            random.random(size) > max(rooted, 1 - density)
        )
    hubs = random.uniform(0.5, 1.5) * (random.random() < 0.4)
    reach = log_uniform(1.5, 12, random) if random.random() < 0.35 else math.inf
    closure = log_uniform(2, 20, random) if random.random() < 0.35 else 0.0
    linked, children = np.zeros((size, size), dtype=bool), np.zeros(size)
    families: Families = []
    for child in range(size):
        appeal = hubs * np.log1p(children[:child]) + np.arange(child) / reach + random.gumbel(size=child)
        parents = []
        for _ in range(min(degrees[child], child, MOST_SPARSE_PARENTS)):
            parents.append(int(appeal.argmax()))
            appeal += math.log1p(closure) * linked[parents[-1], :child]
            appeal[parents[-1]] = -math.inf
        linked[child, parents] = linked[parents, child] = True
        children[parents] += 1
        families.append(parents)
    return families


def dense_families(size: int, random: np.random.Generator) -> Families:
    """Any two are linked with a high chance, or else a few variables gather most of the others."""
    if random.random() < 0.7:
        chances = np.full(size, min(1.0, log_uniform(5, 36, random) / size))
    else:
        gathers = np.arange(size) >= size - random.integers(1, 4)
        chances = np.where(gathers, random.uniform(0.5, 1.2), random.choice([0, 2 / size]))
    families = (np.flatnonzero(random.random(child) < chance) for child, chance in enumerate(chances))
    return [random.permutation(parents)[:MOST_DENSE_PARENTS].tolist() for parents in families]


def layered_families(size: int, random: np.random.Generator) -> Families:
    """Settings and outcomes: many variables have no cause, and the others may have some of theirs in common."""
    roots = max(1, round(size * random.uniform(0.2, 0.65)))
    usual_degree, sharing, chaining = random.uniform(0.5, 3.5), random.uniform(0, 0.9), random.uniform(-0.3, 0.6)
    families: Families = [[] for _ in range(roots)]
    for child in range(roots, size):
        parents = random.permutation(roots)[: 1 + random.poisson(usual_degree)].tolist()
        if child > roots and random.random() < sharing:
            shared = [each for each in families[random.integers(roots, child)] if random.random() < 0.85]
            parents = list(dict.fromkeys(shared + parents[: random.integers(not shared, 3)]))
        if child > roots and random.random() < chaining:
            parents = list(dict.fromkeys([int(random.integers(roots, child)), *parents]))
        families.append(parents[: MOST_SPARSE_PARENTS + 2])
    return families


def thinned(families: Families, random: np.random.Generator) -> Families:
    """Few of the edges or none, so that a table with no sign of a link is taken to have none."""
    kept = random.uniform(-0.3, 0.4)
    return [[parent for parent in parents if random.random() < kept] for parents in families]


def with_hidden_causes(families: Families, random: np.random.Generator) -> Families:
    """The graph with further variables put first. Most have two or three children, and some have many."""
    size = len(families)
    widths = random.choice([2, 3, 4], max(1, round(size * log_uniform(0.04, 0.45, random))), p=[0.62, 0.3, 0.08])
    if size > 3 and random.random() < 0.3:
        wide = [int(log_uniform(4, min(size + 1, 16), random)) for _ in range(random.integers(1, 4))]
        widths = np.append(wide, widths[: random.integers(len(widths) + 1)])
    spared = np.array([not parents for parents in families]) * (random.random() < 0.3)
    spared &= np.count_nonzero(~spared) > 1
    related = np.eye(size, dtype=bool)
    for child, parents in enumerate(families):
        related[child, parents] = True
    # Variables that are linked, or that have a cause in common, may be the likelier to have a hidden one too.
    closeness = random.choice([0, 2.5], p=[0.6, 0.4]) * (related @ related.T)
    widened = [[len(widths) + parent for parent in parents] for parents in families]
    open_to_it, on_edges = np.flatnonzero(~spared), random.choice([0, 0.7], p=[0.65, 0.35])
    for cause, width in enumerate(widths):
        appeal = closeness[random.choice(open_to_it), open_to_it] + random.gumbel(size=len(open_to_it))
        children = open_to_it[np.argsort(-appeal)[:width]].tolist()
        # The confounder that an experimenter fears most lies beside an edge, as one of treatment and outcome does.
        if (beside := [each for each in families[children[0]] if not spared[each]]) and random.random() < on_edges:
            children[-1] = random.choice(beside)
        for child in set(children):
            widened[child].insert(0, cause)
    return [*([] for _ in widths), *widened]
