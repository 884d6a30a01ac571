"""The rules of omdkit.features.trees for one score, written apart from omdkit, with objects."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq


@dataclass
class Candidate:
    column: int
    threshold: float
    rows: list = field(default_factory=list)

    def gain(self):
        is_right, g, h = np.array(self.rows or [(0, 0, 0)], float).T
        sides = is_right == 0, is_right == 1, slice(None)
        left, right, both = (g[side].sum() ** 2 / (h[side].sum() + 0.1) for side in sides)
        return (left + right - both) * h.sum() / max(g @ g, 1e-300)


@dataclass
class Node:
    variance: float
    depth: int = 0
    weight: float = 0.0
    rows: int = 0
    gaps: list = field(default_factory=list)
    candidates: dict = field(default_factory=dict)
    vacant: list = field(default_factory=lambda: list(range(16)))
    split: Candidate | None = None
    children: tuple = ()

    def value(self, gap):
        return min(gap / np.mean(self.gaps), 1.5) if any(self.gaps) else 1.0


class PlainForest:
    def __init__(self, loss, a, count, leaves, depth, patience):
        self.loss, self.a, self.count, self.patience = loss, a, count, patience
        self.leaves, self.depth, self.plantings = leaves, depth, 0
        self.plant()

    def plant(self):
        self.roots, self.sizes = [Node(1 / self.a) for _ in range(self.count)], [1] * self.count
        self.random, self.errors, self.recent, self.strain = 1, [], 0.0, 0.0
        self.plantings += 1

    def below(self, count):
        self.random = self.random * 48271 % (2**31 - 1)
        return self.random * count // 2**31

    def path(self, node, x):
        reached = [(node, 0.0)]
        while node.split:
            beyond = x[node.split.column] - node.split.threshold
            reached.append((node := node.children[int(beyond >= 0)], abs(beyond)))
        return reached

    def learn(self, x, y, weight):
        paths = [self.path(root, x) for root in self.roots]
        features = [(node, node.value(gap)) for path in paths for node, gap in path]
        score = sum(node.weight * value for node, value in features)
        chi = sum(node.variance * value**2 for node, value in features)
        after = brentq(
            lambda v: v - score + weight * chi * self.loss(v, y)[0], -1e3, 1e3, xtol=1e-15
        )
        g, h = (weight * term for term in self.loss(after, y))
        for node, value in features:
            node.weight -= g * node.variance * value
            node.variance -= h * (node.variance * value) ** 2 / (1 + h * chi)
        g, h = (weight * term for term in self.loss(score, y))
        # Leaves of equal depth take their turns in the order of their trees.
        order = sorted(range(self.count), key=lambda tree: len(paths[tree]))
        stuck = np.mean([not self.grow(tree, *paths[tree][-1], x, g, h) for tree in order])
        self.errors.append(abs(g))
        self.recent += (abs(g) - self.recent) / min(len(self.errors), 256)
        ratio = min(self.recent / np.mean(self.errors), 4)
        self.strain = max(self.strain + ratio - 1.05 - 0.5 * (1 - stuck), 0)
        if self.strain > 300:
            self.plant()
        return score

    def grow(self, tree, leaf, gap, x, g, h):
        """Whether the leaf may still split."""
        turn, leaf.rows = leaf.rows // 16, leaf.rows + 1
        if turn == 0:
            leaf.gaps.append(gap)
        if leaf.depth == self.depth or self.sizes[tree] == self.leaves:
            return False
        if turn % (1 if turn < 8 else 2 if turn < 32 else 4):
            return True
        for candidate in leaf.candidates.values():
            candidate.rows.append((x[candidate.column] >= candidate.threshold, g, h))
        if leaf.vacant:
            self.below(20)  # between heads, or for the offset: there is neither here
            column = np.flatnonzero(x)[self.below(np.count_nonzero(x))]
            leaf.candidates[leaf.vacant.pop(0)] = Candidate(column, x[column])
        if leaf.rows % 16 == 0:
            self.review(tree, leaf)
        return True

    def review(self, tree, leaf):
        gains = np.round([leaf.candidates[k].gain() for k in range(16)], 8)
        bar = (0.8 + self.patience * (tree / self.count) ** 2) * math.log2(2 * self.sizes[tree])
        leaf.vacant = np.argsort(gains, kind="stable")[:4].tolist()
        if gains.max() > bar:
            leaf.split = leaf.candidates[gains.argmax()]
            leaf.children = Node(1 / self.a, leaf.depth + 1), Node(1 / self.a, leaf.depth + 1)
            self.sizes[tree] += 1
