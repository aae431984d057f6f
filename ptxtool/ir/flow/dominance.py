"""Dominator trees over nodes numbered from 0, by Cooper, Harvey and Kennedy's iteration."""

from collections.abc import Sequence
from functools import cached_property

from ptxtool.ir.flow.budget import Budget

Edges = Sequence[Sequence[int]]
NOWHERE = -1


class Dominators:
    """Built on the reversed edges, it gives post-dominators."""

    def __init__(self, root: int, successors: Edges, predecessors: Edges, budget: Budget) -> None:
        self._budget = budget
        self._root = root
        self._predecessors = predecessors
        self.order = _postorder(root, successors)[::-1]  # the nodes that the root reaches
        self.parent = [NOWHERE] * len(successors)  # the nearest dominator; the root's is itself
        self._find_parents()
        self.entered, self._left = self._number_tree()

    def reaches(self, node: int) -> bool:
        return self.parent[node] != NOWHERE

    def dominates(self, above: int, below: int) -> bool:
        return self.entered[above] <= self.entered[below] < self._left[above]

    @cached_property
    def frontiers(self) -> list[set[int]]:
        """For each node, the joins where its dominance ends."""
        frontiers: list[set[int]] = [set() for _ in self.parent]
        for join in self.order:
            for runner in filter(self.reaches, self._predecessors[join]):
                while runner != self.parent[join] and join not in frontiers[runner]:
                    self._budget.spend()
                    frontiers[runner].add(join)
                    runner = self.parent[runner]
        return frontiers

    def _find_parents(self) -> None:
        parent, rank = self.parent, {node: place for place, node in enumerate(self.order)}
        # Latest first, so that a long chain of early exits is climbed once, not once for each.
        sources = {
            node: sorted((p for p in self._predecessors[node] if p in rank), key=lambda p: -rank[p])
            for node in self.order[1:]
        }
        parent[self._root], changed = self._root, True
        while changed:
            changed = False
            for node, predecessors in sources.items():
                common, *others = (p for p in predecessors if parent[p] != NOWHERE)
                for other in others:
                    while common != other:
                        self._budget.spend()
                        if rank[common] > rank[other]:
                            common = parent[common]
                        else:
                            other = parent[other]
                changed |= parent[node] != common
                parent[node] = common

    def _number_tree(self) -> tuple[list[int], list[int]]:
        size = [1] * len(self.parent)
        for node in reversed(self.order[1:]):
            size[self.parent[node]] += size[node]
        entered, left = [NOWHERE] * len(size), [NOWHERE] * len(size)
        next_free = {self._root: 0}
        for node in self.order:
            entered[node] = next_free[self.parent[node]]
            left[node] = next_free[self.parent[node]] = entered[node] + size[node]
            next_free[node] = entered[node] + 1
        return entered, left


def _postorder(root: int, successors: Edges) -> list[int]:
    order, seen, stack = [], {root}, [(root, iter(successors[root]))]
    while stack:
        node, pending = stack[-1]
        following = next((each for each in pending if each not in seen), None)
        if following is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, iter(successors[following])))
    return order
