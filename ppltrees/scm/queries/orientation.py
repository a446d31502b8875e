"""Which of a model's doubtful directions an answer depends on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from ppltrees.base.errors import listed

Edge = tuple[str, str]


def edges_that_matter(
    edges: Iterable[Edge],
    unoriented: Collection[Edge],
    intervened: Collection[str],
    asked: Collection[str],
    one_way: Collection[Edge] = (),
) -> list[Edge]:
    """The unoriented edges that, pointed one way or the other, could lie on a path from a target to what is asked.

    Those that are also in `one_way` are in doubt for another reason, and are not turned.
    """
    if not (unoriented and intervened):
        return []
    effects: dict[str, set[str]] = defaultdict(set)
    turned = {edge[::-1] for edge in set(unoriented) - set(one_way)}
    for cause, effect in (*edges, *turned):
        effects[cause].add(effect)
    ends = set(asked) - set(intervened)

    def carries(cause: str, effect: str) -> bool:
        return (
            effect not in intervened
            and _reaches(effects, intervened, {cause}, avoiding={effect, *(ends - {cause} if len(ends) == 1 else ())})
            and _reaches(effects, [effect], ends, avoiding={cause, *intervened})
        )

    return sorted(edge for edge in unoriented if carries(*edge) or (edge[::-1] in turned and carries(*edge[::-1])))


def direction_problems(edges: Collection[Edge]) -> tuple[str, ...]:
    links = listed(f"{cause} - {effect}" for cause, effect in edges)
    return (f"It rests on the direction of {links}, which is not known.",) if edges else ()


def _reaches(effects: Mapping[str, set[str]], starts: Iterable[str], ends: set[str], avoiding: set[str]) -> bool:
    waiting = list(starts)
    seen = {*waiting, *avoiding}
    for name in waiting:
        if name in ends:
            return True
        waiting += effects[name] - seen
        seen |= effects[name]
    return False
