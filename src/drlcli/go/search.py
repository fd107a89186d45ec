"""Monte Carlo tree search for two players who take turns. It knows no game.

Trees lie in preallocated arrays, with the root at node 0. One step of the search selects a batch of
leaves from all the trees, has the game evaluate them together, expands them, and backs up.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.base.seeds import streams, uniform

ANY = -1
_WAITING, _EXPANDED, _FINISHED = range(3)
_UNTRIED_PENALTY = 0.1
"""A move that has not been tried is taken to be this much worse than its position."""
_DEEPEST = 256
_NODE = np.dtype(
    [("total", "f8"), ("visits", "i8"), ("parent", "i4"), ("action", "i2"), ("state", "i2")], True
)


class Trees(NamedTuple):
    nodes: np.ndarray
    """[tree, node]. `total` sums the values for the player who moved into the node."""
    prior: np.ndarray
    """[tree, node, action], and 0 for an illegal action."""
    child: np.ndarray
    """[tree, node, action], and 0 for one that has not been tried."""
    used: np.ndarray


class Leaves(NamedTuple):
    tree: np.ndarray
    node: np.ndarray
    depth: np.ndarray
    path: np.ndarray
    """[leaf, depth]: the actions that lead to it from its root."""


class Game(Protocol):
    def evaluate(self, leaves: Leaves) -> tuple[np.ndarray, np.ndarray]:
        """Each leaf's logits, −∞ for illegal actions, and its value for the player to move.

        Where the game is over, every action is illegal and the value is the result.
        """


class BatchedMCTS:
    def __init__(
        self,
        trees: int,
        capacity: int,
        actions: int,
        batch: int,
        exploration: float,
        seed: int = 0,
        sampled_replies: bool = False,
    ) -> None:
        """`batch` is the most leaves of one tree that are evaluated together."""
        self.capacity, self.batch, leaves = capacity, batch, trees * batch
        edges, nodes = (trees, capacity, actions), np.zeros((trees, capacity), _NODE)
        prior, child = np.zeros(edges, np.float32), np.zeros(edges, np.int32)
        self.trees = Trees(nodes, prior, child, np.zeros(trees, np.int64))
        tree, node, depth = np.zeros((3, leaves), np.int64)
        self._leaves = Leaves(tree, node, depth, np.zeros((leaves, _DEEPEST), np.int16))
        self._rule = exploration, sampled_replies, streams(seed, 1)
        self._any = np.full(trees, ANY)

    def clear(self) -> None:
        self.trees.used[:] = 0

    def simulate(self, game: Game, counts: np.ndarray, first: np.ndarray | None = None) -> None:
        """Up to `counts[tree]` simulations of each tree, which begin with `first[tree]`.

        An empty tree takes only one, which evaluates its root.
        """
        first = self._any if first is None else first
        found = _select(self.trees, counts, first, *self._rule, self._leaves)
        if found:
            leaves = Leaves(*(column[:found] for column in self._leaves))
            _expand_and_back_up(self.trees, leaves, *game.evaluate(leaves))

    def move_root(self, tree: int, action: int) -> None:
        """Keeps what is known of the position after `action`."""
        _move_root(self.trees, tree, action, np.zeros(self.trees.used[tree] + 1, np.int32))

    @property
    def priors(self) -> np.ndarray:
        """[tree, action], at the roots. Writing 0 bans an action."""
        return self.trees.prior[:, 0]

    @property
    def values(self) -> np.ndarray:
        """Of each root, for the player to move."""
        roots = self.trees.nodes[:, 0]
        return np.asarray(-roots["total"] / roots["visits"].clip(1))

    def statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The visits and the mean value of each root's actions: [tree, action]."""
        index = self.trees.child[:, 0]
        children = np.take_along_axis(self.trees.nodes, index, 1)
        visits = children["visits"] * (index > 0) * (self.priors > 0)
        return visits, children["total"] / visits.clip(1) * (visits > 0)


@kernel
def _select(
    trees: Trees,
    counts: np.ndarray,
    first: np.ndarray,
    exploration: float,
    sampled_replies: bool,
    stream: np.ndarray,
    leaves: Leaves,
) -> int:
    found = 0
    for tree in range(len(counts)):
        nodes, prior, child = trees.nodes[tree], trees.prior[tree], trees.child[tree]
        for _ in range(min(counts[tree], len(nodes) - trees.used[tree])):
            node = depth = 0
            action, fresh = first[tree], trees.used[tree] == 0
            while not fresh and nodes[node].state == _EXPANDED and depth < _DEEPEST:
                if sampled_replies and depth % 2:
                    action = _drawn(prior[node], uniform(stream, 0))
                elif depth or action == ANY:
                    action = _best(nodes, node, prior[node], child[node], exploration)
                leaves.path[found, depth], depth = action, depth + 1
                fresh = child[node, action] == 0
                node = node if fresh else child[node, action]
            if fresh:
                leaf = _new_node(trees, tree, node, action)
                _back_up(nodes, leaf, 0.0, 1, -1.0)  # a virtual loss sends the next leaf elsewhere
                leaves.tree[found], leaves.node[found], leaves.depth[found] = tree, leaf, depth
                found += 1
            elif nodes[node].state != _WAITING:  # the game is over there, so its value is known
                _back_up(nodes, node, nodes[node].total / nodes[node].visits, 1, 0.0)
    return found


@kernel
def _best(
    nodes: np.ndarray, node: int, prior: np.ndarray, child: np.ndarray, exploration: float
) -> int:
    """argmax of Q + c·P·√N / (1 + n) (Silver et al. 2016)."""
    weight = exploration * math.sqrt(nodes[node].visits)
    untried = -nodes[node].total / nodes[node].visits - _UNTRIED_PENALTY
    best, highest = 0, -math.inf
    for action in range(len(prior)):
        if prior[action] > 0:
            score = untried + weight * prior[action]
            if child[action]:
                after = nodes[child[action]]
                score = after.total / after.visits + weight * prior[action] / (1 + after.visits)
                score -= 1e9 * (after.state == _WAITING)
            if score > highest:
                best, highest = action, score
    return best


@kernel
def _drawn(prior: np.ndarray, chance: float) -> int:
    drawn = 0
    for action in range(len(prior)):
        if prior[action] > 0 and chance >= 0:
            drawn, chance = action, chance - prior[action]
    return drawn


@kernel
def _new_node(trees: Trees, tree: int, parent: int, action: int) -> int:
    index = trees.used[tree]
    trees.used[tree] += 1
    node = trees.nodes[tree, index]
    node.total, node.visits, node.parent, node.action, node.state = 0.0, 0, parent, action, _WAITING
    if index:
        trees.child[tree, parent, action] = index
    return int(index)


@kernel
def _back_up(nodes: np.ndarray, node: int, value: float, visits: int, for_both: float) -> None:
    """`value` is for the player who moved into `node`, and changes sign on the way up."""
    while True:
        nodes[node].visits += visits
        if node == 0:
            nodes[0].total += value
            return
        nodes[node].total += value + for_both
        node, value = nodes[node].parent, -value


@kernel
def _expand_and_back_up(
    trees: Trees, leaves: Leaves, logits: np.ndarray, values: np.ndarray
) -> None:
    for leaf in range(len(values)):
        tree, node = leaves.tree[leaf], leaves.node[leaf]
        prior, highest, total = trees.prior[tree, node], np.float32(-math.inf), np.float32(0)
        for logit in logits[leaf]:
            highest = max(highest, logit)
        for action in range(len(prior)):
            legal, gap = logits[leaf, action] > -math.inf, logits[leaf, action] - highest
            prior[action] = math.exp(max(gap, np.float32(-50))) if legal else 0
            trees.child[tree, node, action] = 0
            total += prior[action]
        for action in range(len(prior) if total else 0):
            prior[action] /= total
        trees.nodes[tree, node].state = _EXPANDED if total else _FINISHED
        _back_up(trees.nodes[tree], node, -values[leaf], 0, 1.0)  # and the virtual loss is undone


@kernel
def _move_root(trees: Trees, tree: int, action: int, moved_to: np.ndarray) -> None:
    """A node comes after its parent, so one pass can pack the subtree at the front."""
    nodes, prior, child = trees.nodes[tree], trees.prior[tree], trees.child[tree]
    root = child[0, action] if trees.used[tree] else 0
    kept = 0
    for old in range(root, trees.used[tree] if root and nodes[root].state == _EXPANDED else 0):
        parent = moved_to[nodes[old].parent] - 1  # `moved_to` counts from 1, and 0 is dropped
        if old == root or parent >= 0:
            nodes[kept], moved_to[old] = nodes[old], kept + 1
            for each in range(prior.shape[1]):
                prior[kept, each], child[kept, each] = prior[old, each], 0
            if kept:
                nodes[kept].parent, child[parent, nodes[kept].action] = parent, kept
            kept += 1
    trees.used[tree] = kept
