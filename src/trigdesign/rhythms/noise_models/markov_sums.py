"""Quadratic forms in a Markov correlation matrix, by pairwise reduction in linear time.

A Markov correlation matrix K is defined by its transition correlations: the correlation of each
leaf with the preceding leaf. The correlation of any two leaves is the product of the transition
correlations between them. Every off-diagonal block of K therefore has rank 1 (K is semiseparable),
and sums over it can be merged up a binary tree of consecutive leaves.

The nodes of a tree level are the last axis of every array. Leading axes index several matrices K.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array


class MarkovNodeSums(NamedTuple):
    """Correlation-weighted sums of the leaf values in each node of one tree level.

    Attributes
    ----------
    transition_correlations : ndarray of shape (..., nodes)
        The product of the transition correlations of the node's leaves.
    backward_sums : ndarray of shape (..., nodes)
        The sum of the values, each weighted by its correlation with the last leaf before the node.
    forward_sums : ndarray of shape (..., nodes)
        The sum of the values, each weighted by its correlation with the last leaf of the node.
    """

    transition_correlations: Array
    backward_sums: Array
    forward_sums: Array

    @classmethod
    def from_leaves(cls, transition_correlations: Array, values: Array) -> MarkovNodeSums:
        """Return the lowest level, at which each node is one leaf. The arguments broadcast."""
        backward_sums = transition_correlations * values
        forward_sums = np.broadcast_to(values, backward_sums.shape)
        return cls(transition_correlations, backward_sums, forward_sums)

    def merge_pairs(self) -> tuple[MarkovNodeSums, Array, Array]:
        """Return the parent level, and the factors of the covariance between siblings.

        Returns
        -------
        parents : MarkovNodeSums
            One node for each pair of consecutive nodes.
        left_forward_sums, right_backward_sums : ndarray of shape (..., pairs)
            Their product is the covariance between the sums of the left and the right child.
        """
        left_correlations, right_correlations = split_pairs(
            self.transition_correlations, fill_value=1.0
        )
        left_backward_sums, right_backward_sums = split_pairs(self.backward_sums)
        left_forward_sums, right_forward_sums = split_pairs(self.forward_sums)
        parents = MarkovNodeSums(
            transition_correlations=left_correlations * right_correlations,
            backward_sums=left_backward_sums + left_correlations * right_backward_sums,
            forward_sums=right_forward_sums + right_correlations * left_forward_sums,
        )
        return parents, left_forward_sums, right_backward_sums


def split_pairs(nodes: Array, fill_value: float = 0.0) -> tuple[Array, Array]:
    """Return the left and the right node of each pair, padding an odd count with `fill_value`."""
    if nodes.shape[-1] % 2:
        nodes = np.concatenate([nodes, np.full_like(nodes[..., :1], fill_value)], axis=-1)
    return nodes[..., ::2], nodes[..., 1::2]


def compute_quadratic_forms(transition_correlations: Array, vectors: Array) -> Array:
    """Return AKAᵀ for each correlation matrix K, with shape (matrices, k, k).

    Parameters
    ----------
    transition_correlations : ndarray of shape (matrices, leaves)
        Each row defines one K.
    vectors : ndarray of shape (k, leaves)
        The matrix A.
    """
    nodes = MarkovNodeSums.from_leaves(transition_correlations[:, None], vectors)
    # The contribution of the strict upper triangle of K.
    upper_part = np.zeros((len(transition_correlations), len(vectors), len(vectors)))
    while nodes.transition_correlations.shape[-1] > 1:
        nodes, left_sums, right_sums = nodes.merge_pairs()
        upper_part += np.ascontiguousarray(left_sums) @ np.ascontiguousarray(right_sums).mT
    return np.asarray(vectors @ vectors.T + upper_part + upper_part.mT)


class HaarVariances(NamedTuple):
    """The variances of the Haar contrasts up to some tree level, and of that level's node sums.

    Attributes
    ----------
    contrast_variances : ndarray of shape (matrices, levels)
        The mean variance of the unit-norm contrasts at each level.
    node_sums : MarkovNodeSums
        The top level, with the leaf sizes as the values.
    node_variances : ndarray of shape (matrices, nodes)
        The variance of the sum of the samples in each top node.
    node_sizes : ndarray of shape (nodes,)
        The number of samples in each top node.
    """

    contrast_variances: Array
    node_sums: MarkovNodeSums
    node_variances: Array
    node_sizes: Array

    @classmethod
    def from_leaves(
        cls,
        transition_correlations: Array,
        leaf_sizes: Array,
        leaf_variances: Array,
        level_count: int,
    ) -> HaarVariances:
        """Return the variances after `level_count` pairwise merges.

        Parameters
        ----------
        transition_correlations : ndarray of shape (matrices, leaves)
            Each row defines one correlation matrix.
        leaf_sizes : ndarray of shape (leaves,)
            The number of samples in each leaf.
        leaf_variances : ndarray of shape (leaves,) or (matrices, leaves)
            The variance of the sum of the samples in each leaf.
        level_count : int
            The number of merges.
        """
        nodes = MarkovNodeSums.from_leaves(transition_correlations, leaf_sizes)
        node_sizes = leaf_sizes
        node_variances = leaf_variances
        contrast_variances = np.empty((len(transition_correlations), level_count))
        for level in range(level_count):
            nodes, left_sums, right_sums = nodes.merge_pairs()
            sibling_covariances = left_sums * right_sums
            left_variances, right_variances = split_pairs(node_variances)
            left_factors, right_factors = compute_contrast_factors(node_sizes)
            total_variances = (
                left_variances @ left_factors**2
                + right_variances @ right_factors**2
                - 2 * sibling_covariances @ (left_factors * right_factors)
            )
            contrast_variances[:, level] = total_variances / (len(node_sizes) // 2)
            node_variances = left_variances + right_variances + 2 * sibling_covariances
            node_sizes = np.add(*split_pairs(node_sizes))
        return cls(contrast_variances, nodes, node_variances, node_sizes)

    def compute_node_covariances(self) -> Array:
        """Return the covariances of the normalized node sums, with shape (matrices, nodes, nodes).

        Each sum is divided by the square root of its node's size.
        """
        sums = self.node_sums
        node_count = len(self.node_sizes)
        # Entry (i, j) of `gap_correlations` is the product of the transition correlations of the
        # nodes strictly between i and j.
        has_gap = np.arange(node_count) > np.arange(node_count)[:, None] + 1
        preceding_correlations = np.roll(sums.transition_correlations, 1, -1)[:, None]
        gap_correlations = np.where(has_gap, preceding_correlations, 1.0).cumprod(-1)
        upper_part = np.triu(
            sums.forward_sums[..., None] * gap_correlations * sums.backward_sums[:, None], 1
        )
        diagonal_part = self.node_variances[..., None] * np.eye(node_count)
        covariances = upper_part + upper_part.mT + diagonal_part
        return np.asarray(covariances / np.sqrt(np.outer(self.node_sizes, self.node_sizes)))


def compute_contrast_factors(node_sizes: Array) -> tuple[Array, Array]:
    """Return a and b such that a × left sum − b × right sum is each pair's unit-norm contrast.

    Both are zero for an unpaired last node.
    """
    left_sizes, right_sizes = split_pairs(node_sizes)
    normalizations = np.sqrt(left_sizes * right_sizes / (left_sizes + right_sizes))
    return normalizations / left_sizes, normalizations / right_sizes.clip(1)
