"""What a history has in it. Each draws only a few features, so that it stays short."""

import random
from itertools import count

_KINDS = {"pipelines": 28, "classes": 10, "uploads": 34, "models": 23, "pipelines models": 5}
# The chance of each further feature, in a history of some kind.
_EXTRAS = {
    "pipelines": {"webhooks": 0.4, "broadway": 0.5, "shortages": 0.25},
    "classes": {"webhooks": 0.2, "broadway": 0.2, "shortages": 0.15},
    "uploads": {"lms": 0.5, "schedule": 0.4, "classes": 0.15, "shortages": 0.1},
    "models": {"canaries": 0.35, "autoscaling": 0.3},
}
_ANYWHERE = {"clock steps": 0.2, "joining": 0.15}


def of(seed):
    chance = random.Random(f"features {seed}")
    kinds = chance.choices(list(_KINDS), list(_KINDS.values()))[0].split()
    offered = [each for kind in kinds for each in _EXTRAS[kind].items()]
    extras = [name for name, odds in (*offered, *_ANYWHERE.items()) if chance.random() < odds]
    return frozenset([*kinds, *extras])


def seeds_with(*wanted, first=0):
    return (seed for seed in count(first) if of(seed).issuperset(wanted))
