"""Ordering tasks by their dependencies. A graph maps each task's key to the keys that it needs."""

import heapq
from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter

Graph = Mapping[str, Collection[str]]


def in_order(graph: Graph) -> list[str]:
    """Return the graph's keys, each after those that it needs, and otherwise as they are listed."""
    places = {key: place for place, key in enumerate(graph)}
    sorter = TopologicalSorter({key: places.keys() & needs for key, needs in graph.items()})
    sorter.prepare()
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, (places[key], key))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def without(graph: Graph, dropped: Collection[str]) -> dict[str, list[str]]:
    """Remove some keys. A task that needed one of them needs what that one needed."""
    needs: dict[str, list[str]] = {}
    for key in in_order(graph):
        groups = (needs[each] if each in dropped else [each] for each in graph[key])
        needs[key] = list(dict.fromkeys(each for group in groups for each in group))
    return {key: needs[key] for key in graph if key not in dropped}


def longest_chain(graph: Graph) -> list[str]:
    """Return the longest run of keys in which each needs the one before."""
    lengths: dict[str, int] = {}
    before: dict[str, str | None] = {}
    for key in in_order(graph):
        inside = (each for each in graph[key] if each in lengths)
        before[key] = max(inside, key=lengths.__getitem__, default=None)
        lengths[key] = lengths.get(before[key] or "", 0) + 1
    chain, last = [], max(lengths, key=lengths.__getitem__, default=None)
    while last:
        chain.append(last)
        last = before[last]
    return chain[::-1]
